//! Warnings of what a plan will do to a group's running nodes.

use itertools::Itertools;

use super::schema::{SCHEMA, parse};
use crate::aws::Aws;
use crate::lifecycle::fleet::{Host, Standard};
use crate::lifecycle::group::{self, Design};
use crate::plugin::{Outcome, Value};
use crate::render::names;
use crate::resources::common::uid_of;
use crate::resources::consequence::{Edit, NODES_REPLACED, because, share};
use crate::spec::cluster_ref::Subnet;
use crate::spec::fault::{Draft, Faults};
use crate::spec::group::{GroupSpec, Spot};
use crate::spec::taint::Effect;

pub struct Change<'a> {
    pub prior: &'a Value,
    pub planned: &'a Value,
    pub draft: &'a Draft<GroupSpec>,
    pub design: &'a Design,
    /// The attributes that replace the resource itself.
    pub replaces: &'a [&'static str],
}

impl Change<'_> {
    pub async fn warn(&self, aws: &Aws, faults: &mut Faults) -> Outcome<()> {
        let (was, spec) = (parse(self.prior).0.spec, &self.draft.spec);
        let group_name = names::of_group(&aws.scope.region, &was.node.cluster.name, &was.node.name);
        let hosts = group::hosts(aws, &group_name, &uid_of(self.prior)?).await?;
        let (name, edit, all) = (
            &was.node.name,
            Edit::new(&SCHEMA, self.prior, self.planned),
            share(hosts.len(), hosts.len(), "node", true),
        );
        if hosts.is_empty() {
            return Ok(());
        }
        if !self.replaces.is_empty() {
            let detail = format!("{all} of {name} will go at once, with the group itself, {}.", because(self.replaces));
            faults.warn("", NODES_REPLACED, detail);
            return Ok(());
        }
        if self.draft.gaps.settled(&["spot"]) && on_demand_share(&was) != on_demand_share(spec) {
            let some = share(hosts.len(), hosts.len(), "node", false);
            let detail =
                format!("{some} of {name} will be replaced by Auto Scaling, with no drain, {}.", because(&["spot"]));
            faults.warn("spot", NODES_REPLACED, detail);
        }
        let (count, is_certain, causes) = self.outdated(&was, &edit, &hosts);
        // The rest go in any case, and get no successors.
        let most = Some(spec.size.desired.unwrap_or(spec.size.max))
            .filter(|_| self.draft.gaps.settled(&["desired_size", "max_size"]));
        let count = most.and_then(|most| usize::try_from(most).ok()).map_or(count, |most| count.min(most));
        let Some(rolling) = spec.rolling() else {
            if !causes.is_empty() || !edit.among(&["effective_labels", "effective_taints"]).is_empty() {
                let detail =
                    format!("{all} of {name} will keep the old settings, because rolling_update is not enabled.");
                faults.warn("", "The change reaches only new instances", detail);
            }
            return Ok(());
        };
        if count > 0 {
            let detail = format!(
                "{} of {name} will be drained and replaced, {}. The roll has max_surge = {} and max_unavailable = {}.",
                share(count, hosts.len(), "node", is_certain),
                because(&causes),
                rolling.max_surge,
                rolling.max_unavailable
            );
            faults.warn("", NODES_REPLACED, detail);
        }
        let added = spec
            .node
            .taints
            .iter()
            .filter(|taint| taint.effect == Effect::NoExecute && !was.node.taints.iter().contains(taint))
            .join(", ");
        if !added.is_empty() && (count < hosts.len() || !is_certain) {
            let detail = format!(
                "The running nodes of {name} get {added} at once. Kubernetes then deletes the pods that do not tolerate that, whatever their disruption budgets say."
            );
            faults.warn("taints", "Pods will be evicted", detail);
        }
        Ok(())
    }

    /// How many nodes go, whether that is certain, and why.
    fn outdated(&self, was: &GroupSpec, edit: &Edit, hosts: &[Host]) -> (usize, bool, Vec<&'static str>) {
        let (Draft { spec, gaps }, design) = (self.draft, self.design);
        let standard = Standard {
            node_digest: design.template.as_ref().map(|template| template.node_digest()),
            instance_types: spec
                .instance_types
                .iter()
                .filter(|_| gaps.settled(&["instance_types"]))
                .map(ToString::to_string)
                .collect(),
            subnets: design
                .subnets
                .iter()
                .flatten()
                .map(|subnet| id_or_name(subnet, &was.node.cluster.site.subnets))
                .collect(),
        };
        let mut settings = [edit.of_nodes(), edit.among(&["efa", "placement_group", "cluster.ssh_key_name"])].concat();
        if settings.is_empty() {
            let has_new_image =
                design.image().is_some_and(|chosen| self.prior.get("image_id").as_str() != Some(&*chosen.image.id));
            settings = edit.among(&["instance_types"]);
            settings.extend((settings.is_empty() && has_new_image).then_some("the image"));
        }
        let places = edit.among(&["subnets", "zones", "cluster.subnets", "instance_types", "capacity_reservation"]);
        let any = |rejects: fn(&Standard, &Host) -> bool| hosts.iter().any(|host| rejects(&standard, host));
        let may_be_any = [(standard.node_digest.is_none(), &settings), (design.subnets.is_none(), &places)];
        let unknown = may_be_any
            .into_iter()
            .filter(|(is_unknown, _)| *is_unknown)
            .flat_map(|(_, causes)| causes.clone())
            .collect_vec();
        let known = [
            (any(Standard::rejects_settings), settings.clone()),
            (any(Standard::rejects_type), edit.among(&["instance_types"])),
            (any(Standard::rejects_subnet), places.clone()),
        ];
        let causes = known
            .into_iter()
            .filter(|(applies, _)| *applies)
            .flat_map(|(_, causes)| causes)
            .chain(unknown.clone())
            .collect();
        let certain = hosts.iter().filter(|host| standard.rejects(host)).count();
        if unknown.is_empty() || certain == hosts.len() {
            (certain, true, causes)
        } else {
            (hosts.len(), false, causes)
        }
    }
}

/// A subnet keeps its id for as long as its name.
fn id_or_name(subnet: &Subnet, before: &[Subnet]) -> String {
    let same = before.iter().filter(|was| was.name == subnet.name);
    let id = [subnet].into_iter().chain(same).map(|subnet| &subnet.id).find(|id| !id.is_empty());
    id.map_or_else(|| subnet.name.clone().unwrap_or_default(), ToString::to_string)
}

fn on_demand_share(spec: &GroupSpec) -> (i32, i32) {
    let mixed = spec.spot.as_ref().filter(|spot| spot.on_demand_percent < 100);
    mixed.map_or((0, 100), |Spot { on_demand_base, on_demand_percent, .. }| (*on_demand_base, *on_demand_percent))
}
