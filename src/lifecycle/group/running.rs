//! What a change to a group, or its end, does to the instances that it has.

use super::joining::Joining;
use super::roll::{self, Roll};
use super::{Found, Wanted, relabel, surge};
use crate::aws::Aws;
use crate::aws::scaling_group::{self, Group};
use crate::kube::node;
use crate::lifecycle::diagnosis::Needs;
use crate::lifecycle::drain::drain;
use crate::lifecycle::fleet::{self, Fleet, Standard};
use crate::lifecycle::{Context, cluster};
use crate::reconcile::{Pass, Result, all, carries_uid, wait};
use crate::render::names::mark;
use crate::render::user_data::Registered;
use crate::spec::duration::Duration;
use crate::spec::fault::Faults;
use crate::spec::group::{GroupSpec, Size};
use crate::spec::hardware::Equipment;
use crate::spec::ids::Uid;

pub struct Running<'a> {
    context: &'a Context,
    spec: &'a GroupSpec,
    found: &'a Found,
    /// As it was before this apply, if it is the resource's.
    group: Option<&'a Group>,
}

impl<'a> Running<'a> {
    pub fn new(context: &'a Context, spec: &'a GroupSpec, found: &'a Found, owner: &Uid) -> Self {
        Self { context, spec, found, group: found.lasting_group().filter(|group| carries_uid(&group.tags, owner)) }
    }

    /// Makes no request.
    pub fn joining(&self, equipment: Equipment) -> Result<Joining<'a>> {
        let node = &self.spec.node;
        Ok(Joining {
            aws: &self.context.aws,
            kube: self.context.kube(&node.cluster.name, &node.cluster.site)?.patient(),
            name: &node.name,
            group_name: &self.found.name,
            needs: Needs::of(node, equipment),
        })
    }

    /// The size that it had, without what a roll has borrowed.
    pub fn size_before(&self) -> i32 {
        self.group.map_or(0, |group| group.desired - surge::owed(group))
    }

    /// The sizes to give the group until [`Self::update`] has drained what it is to lose.
    pub async fn reserve(&self) -> Result<Size> {
        let Some(group) = self.group else { return Ok(self.spec.size) };
        let drains = self.spec.rolls && group.counted().next().is_some();
        let (size, owed) = surge::sizes_for_now(self.spec.size, group.desired, surge::owed(group), drains);
        if owed.is_some() || surge::is_rolling(group) {
            surge::record(&self.context.aws, &group.name, owed.unwrap_or(0)).await?;
        }
        Ok(size)
    }

    /// Once the group is as wanted, makes its instances so. `may_be_patched` is for when nodes may have labels that
    /// neither their own version nor the one that the group launched tells of.
    pub async fn update(
        &self,
        pass: &Pass,
        wanted: &Wanted<'_>,
        equipment: Equipment,
        may_be_patched: bool,
    ) -> Result<()> {
        let aws = &*self.context.aws;
        if self.group.is_none() {
            return Ok(());
        }
        let Some(group) = scaling_group::find(aws, &self.found.name).await? else { return Ok(()) };
        let (fleet, joining) = (Fleet::new(aws), self.joining(equipment)?);
        let hosts = fleet.hosts(&group).await?;
        fleet::retag(aws, pass, &hosts, &wanted.scaling_group.tags.propagated).await?;

        let rolling = self.spec.rolling().filter(|_| !hosts.is_empty() || surge::is_rolling(&group));
        let Some(rolling) = rolling else {
            if !surge::is_rolling(&group) {
                return Ok(());
            }
            if !hosts.is_empty() {
                roll::uncordon(&joining, &hosts, &joining.nodes().await?).await?;
            }
            return surge::close(aws, &group.name).await;
        };
        let (standard, registered) = (wanted.standard(), Registered::read(&wanted.template.user_data));
        let before = self.found.launched_version(aws).await?.map(|version| Registered::read(&version.user_data));
        if may_be_patched
            || hosts.iter().map(relabel::launched_with).chain([before]).flatten().any(|had| had != registered)
        {
            relabel::relabel(&joining, &fleet, &standard, &registered).await?;
        }
        if surge::is_rolling(&group) || hosts.iter().any(|host| standard.rejects(host)) {
            let roll = Roll { joining: &joining, fleet: &fleet, standard: &standard, rolling, size: self.spec.size };
            roll.run().await?;
        }
        Ok(())
    }

    /// Notes a roll that has not finished. `launched` is the version in state.
    pub async fn survey(&self, pass: &Pass, standard: &Standard, launched: Option<i64>) -> Result<()> {
        let Some(group) = self.group else { return Ok(()) };
        if surge::is_rolling(group) {
            pass.note("a roll has not finished".to_owned());
        }
        if self.spec.rolls && group.counted().any(|instance| instance.template_version != launched) {
            let hosts = Fleet::new(&self.context.aws).hosts(group).await?;
            if hosts.iter().any(|host| standard.rejects(host)) {
                pass.note("some nodes are outdated".to_owned());
            }
        }
        Ok(())
    }

    /// Before a delete, which nothing in the cluster may prevent: what goes wrong there is a warning.
    pub async fn drain_all(&self, warnings: &mut Faults) -> Result<()> {
        let (aws, node) = (&*self.context.aws, &self.spec.node);
        let Some((group, rolling)) = self.group.zip(self.spec.rolling()) else { return Ok(()) };
        let running = fleet::running(aws, group).await?;
        if running.is_empty() || cluster::is_gone(aws, &node.cluster).await? {
            return Ok(());
        }
        let limit = rolling.drain_timeout.min(Duration { seconds: self.spec.timeouts.delete.duration.seconds / 2 });
        let obstacles =
            match self.drain_within(&running.into_iter().map(|(listed, _)| listed.id).collect::<Vec<_>>(), limit).await
            {
                Err(error) if error.is_from_kubernetes() => vec![error.explained()],
                outcome => outcome?,
            };
        if let Some(first) = obstacles.first() {
            let detail = format!(
                "The instances of {} are terminated all the same. Cause: {}.",
                node.name,
                first.trim_end_matches('.')
            );
            warnings.warn("", "The group was not drained", detail);
        }
        Ok(())
    }

    async fn drain_within(&self, instances: &[String], limit: Duration) -> Result<Vec<String>> {
        let (aws, node, started) = (&*self.context.aws, &self.spec.node, wait::now());
        let kube = &self.context.kube(&node.cluster.name, &node.cluster.site)?.patient();
        // All are cordoned first, or pods would move from one to the next.
        let cordoned = async {
            let nodes = node::by_instance(kube, &format!("{}={}", mark::GROUP, node.name)).await?;
            let own: Vec<_> = nodes.into_iter().filter(|(id, _)| instances.contains(id)).collect();
            all((0..own.len()).map(|index| node::cordon(kube, &own[index].1))).await.map(|_| own)
        };
        let nodes = match wait::at_most(limit.into(), cordoned).await {
            Ok(nodes) => nodes?,
            Err(awaited) => return Ok(vec![format!("after {limit} the provider was still waiting for {awaited}")]),
        };
        let left = Duration { seconds: limit.seconds.saturating_sub(started.abs_diff(wait::now())).max(1) };
        let drains = (0..nodes.len()).map(|index| drain(aws, kube, (&nodes[index].0, &nodes[index].1), left));
        Ok(all(drains).await?.into_iter().flatten().collect())
    }
}

/// For a plan: none if the group is not this resource's.
pub async fn hosts(aws: &Aws, group_name: &str, owner: &Uid) -> Result<Vec<fleet::Host>> {
    match scaling_group::find(aws, group_name).await?.filter(|group| carries_uid(&group.tags, owner)) {
        Some(group) => Fleet::new(aws).hosts(&group).await,
        None => Ok(Vec::new()),
    }
}
