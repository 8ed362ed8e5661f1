//! The facts that groups and pools both need: their subnets and capacity reservations.

use std::collections::BTreeSet;

use crate::aws::{Aws, capacity, catalog, network};
use crate::checks;
use crate::reconcile::Result;
use crate::spec::capacity::Reservation;
use crate::spec::cluster_ref::Subnet;
use crate::spec::fault::{Faults, Gaps};
use crate::spec::hardware::Hardware;
use crate::spec::ids::SubnetId;
use crate::spec::image::Os;
use crate::spec::node::NodeSpec;

/// Checks the subnets and security groups, and returns the subnets if at least their zones are known.
pub async fn subnets(aws: &Aws, node: &NodeSpec, gaps: &Gaps, faults: &mut Faults) -> Result<Option<Vec<Subnet>>> {
    let (vpc, mut node) = (vpc(aws, node, gaps), node.clone());
    if node.cluster.site.subnets.is_empty() && !gaps.settled(&["cluster.subnets"]) {
        node.cluster.site.subnets = catalog::node_subnets(aws, &node.cluster.name);
    }
    let (vpc, node) = (vpc.as_deref(), &node);
    let ids = checks::network::further_subnets(node);
    let (further, groups) =
        tokio::try_join!(network::further_subnets(aws, &ids), network::security_groups(aws, &node.security_group_ids))?;
    checks::network::subnets_exist("subnets", &ids, &further, vpc, faults);
    checks::network::security_groups_exist("security_group_ids", &node.security_group_ids, &groups, vpc, faults);
    // A cluster that is yet to be made tells its subnets' names and zones, but not their ids.
    let has_ids = gaps.settled(&["cluster.subnets"]);
    let can_check = (has_ids || !node.cluster.site.subnets.is_empty()) && gaps.settled(&["subnets", "zones"]);
    Ok(can_check.then(|| checks::network::placement(node, &further, faults)).flatten())
}

/// The cluster's VPC, if that is known yet.
pub fn vpc(aws: &Aws, node: &NodeSpec, gaps: &Gaps) -> Option<String> {
    let in_ref = gaps.settled(&["cluster.vpc_id"]).then(|| node.cluster.site.vpc_id.clone());
    in_ref.or_else(|| Some(catalog::node_subnets(aws, &node.cluster.name).pop()?.vpc_id))
}

pub fn ids(subnets: &[Subnet]) -> Option<BTreeSet<SubnetId>> {
    subnets.iter().map(|subnet| Some(subnet.id.clone()).filter(|id| !id.is_empty())).collect()
}

/// Checks the capacity reservations, and returns them if all are known and exist.
pub async fn reservations(
    aws: &Aws,
    node: &NodeSpec,
    gaps: &Gaps,
    hardware: Option<&Hardware>,
    faults: &mut Faults,
) -> Result<Option<Vec<Reservation>>> {
    let mut all = Vec::new();
    for id in &node.reservations {
        let found = capacity::reservation(aws, id).await?;
        let mut machines = hardware.map(|hardware| hardware.machines.clone());
        if let Some((open, found)) = hardware.filter(|hardware| hardware.machines.is_empty()).zip(found.as_ref()) {
            machines = Some(
                catalog::machines(aws, [found.instance_type.clone()])
                    .await?
                    .into_iter()
                    .filter(|machine| open.suits(machine))
                    .collect(),
            );
        }
        checks::capacity::reservation(id, found.as_ref(), machines.as_deref(), faults);
        all.push(found);
    }
    Ok(all.into_iter().collect::<Option<_>>().filter(|_| gaps.settled(&["capacity_reservation"])))
}

/// The keys of a cluster's ref that this kind of node's user data does not hold, though another kind's does.
pub fn unused_cluster_keys(node: &NodeSpec) -> &'static [&'static str] {
    if node.cluster.site.kubeadm.is_some() { &["cluster.endpoint"] } else { &[] }
}

/// Ubuntu's user data names the version; EKS's images have it built in.
pub fn knows_own_version(node: &NodeSpec, gaps: &Gaps) -> bool {
    node.os() != Os::Ubuntu || gaps.settled(&["kubernetes_version", node.version_attribute()])
}
