//! Replacing a group's outdated nodes, and removing those beyond its size.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::time::{Duration, Instant};

use itertools::Itertools;
use kcluster_core::render::scaling_group::ScalingGroup;
use kcluster_core::roll::{Candidate, Removal, Step, decide};
use kcluster_core::spec::group::{Rolling, Size};
use tokio::sync::Mutex;

use super::joining::Joining;
use super::surge;
use super::trial::Trial;
use crate::aws::launch_template::Version;
use crate::aws::scaling_group::{self, Group};
use crate::kube::node::{self, Nodes};
use crate::lifecycle::drain::{Drain, some_of};
use crate::lifecycle::fleet::{self, Fleet, LaunchRequirements};
use crate::reconcile::wait::{self, Poll};
use crate::reconcile::{Error, Result, few_at_a_time};

/// How many instances are terminated on one look at the group.
const ENDED_AT_ONCE: usize = 50;
/// Auto Scaling may answer with its earlier settings for a moment, so others count as someone's edit only after so many looks.
const LOOKS: u32 = 6;
/// The least pause between listings of the nodes.
const LOOK: Duration = Duration::from_millis(500);

pub struct Roll<'a> {
    pub joining: &'a Joining<'a>,
    pub fleet: &'a Fleet<'a>,
    pub requirements: &'a LaunchRequirements,
    /// False when rolling is off, and only what an earlier roll has added beyond the size is to go.
    pub replaces: bool,
    /// What this apply has set the group to launch.
    pub launches: (&'a ScalingGroup, &'a Version),
    pub rolling: Rolling,
    pub size: Size,
}

/// What this apply has seen so far.
#[derive(Default)]
struct Progress {
    trial: Trial,
    /// How often in a row the group has had other settings than it gave it.
    times_changed: AtomicU32,
    /// The instances whose nodes worked at the last step.
    working: Mutex<BTreeSet<String>>,
    /// How many more nodes the group wanted then.
    lacking: AtomicUsize,
}

impl Roll<'_> {
    pub async fn run(&self) -> Result<()> {
        let (Joining { aws, name, .. }, group) = (self.joining, self.group().await?);
        surge::record(aws, &group.name, surge::surplus(&group)).await?;
        let (hosts, nodes) = tokio::try_join!(self.fleet.hosts(&group), self.joining.nodes())?;
        let (outdated, kept): (Vec<_>, Vec<_>) =
            hosts.into_iter().partition(|host| self.replaces && self.requirements.rejects(host));
        self.joining.uncordon(&group, &kept, &nodes).await?;
        let progress = Progress::default();
        loop {
            let (step, group) = wait::until_or_sign(|| self.next_step(&progress), || self.more_work(&progress)).await?;
            match step {
                Step::Surge(more) => {
                    wait::begin_step(&format!("changing the size of {name} by {more:+} for the roll"), Duration::ZERO);
                    surge::add(aws, &group, more).await?;
                    progress.trial.note_surge(more);
                }
                Step::Remove(removals) => {
                    let nodes = self.joining.nodes().await?;
                    let later = outdated.iter().filter(|host| removals.iter().all(|removal| removal.id != host.id()));
                    let unmarked =
                        later.filter_map(|host| nodes.get(host.id())).filter(|node| !node.is_marked_outdated());
                    few_at_a_time(unmarked.map(|node| node::mark_outdated(&self.joining.kube, node)).collect()).await?;
                    self.remove(&group, &removals, &nodes).await?;
                }
                Step::Done | Step::Wait | Step::AwaitSpare(_) => {
                    surge::set_max(aws, &group, self.size.max).await?;
                    // The tag stays until the last new node works, so that a plan shows a roll that has not finished.
                    if !outdated.is_empty() {
                        self.joining.await_nodes(group.desired).await?;
                    }
                    tracing::info!("the roll of {name} has finished");
                    return surge::close(aws, &group.name).await;
                }
            }
        }
    }

    /// Returns once nodes work that did not at the last step: all that were lacking, or no more than at the look before.
    /// It asks only Kubernetes, which spares AWS's rate limits, and for a fifth of the time at most.
    async fn more_work(&self, progress: &Progress) {
        let (mut before, mut pause) = (0, LOOK);
        loop {
            tokio::time::sleep(pause).await;
            let began = Instant::now();
            let working = self.working(&self.joining.nodes().await.unwrap_or_default());
            let now = working.difference(&*progress.working.lock().await).count();
            if now > 0 && (now == before || now >= progress.lacking.load(Relaxed)) {
                return;
            }
            (before, pause) = (now, (began.elapsed() * 4).max(LOOK));
        }
    }

    fn working(&self, nodes: &Nodes) -> BTreeSet<String> {
        nodes.iter().filter(|(_, node)| self.joining.needs.are_met_by(Some(node))).map(|(id, _)| id.clone()).collect()
    }

    async fn group(&self) -> Result<Group> {
        let Joining { aws, group_name: name, ended, .. } = self.joining;
        let group = scaling_group::find(aws, name).await?.filter(|group| !group.is_being_deleted).ok_or_else(|| {
            Error::refused(
                "",
                "The group has gone",
                format!("Auto Scaling group {name} was deleted in mid-roll. Apply again."),
            )
        })?;
        ended.release(aws, &group).await?;
        Ok(group)
    }

    async fn next_step(&self, progress: &Progress) -> Result<Poll<(Step, Group)>> {
        let (Joining { name, needs, .. }, group) = (self.joining, self.group().await?);
        // Every new node would be outdated, and the roll would never end.
        if !scaling_group::launches(&group, self.launches.0, self.launches.1) {
            if progress.times_changed.fetch_add(1, Relaxed) < LOOKS {
                return Ok(Poll::Waiting(format!("Auto Scaling group {} to show its new settings", group.name)));
            }
            let detail = format!(
                "Someone has changed the launch template version, instance types or subnets of {}, so the roll has stopped. \
                 To stop it for good, undo the edit in the configuration and apply. To go on, apply again.",
                group.name
            );
            return Err(Error::refused("", "The group was changed during the roll", detail));
        }
        progress.times_changed.store(0, Relaxed);
        let (hosts, nodes) = tokio::try_join!(self.fleet.hosts(&group), self.joining.nodes())?;
        *progress.working.lock().await = self.working(&nodes);
        let mut candidates = Vec::new();
        for host in &hosts {
            let (node, is_old) = (nodes.get(host.id()), self.requirements.rejects(host));
            candidates.push(Candidate {
                id: host.id(),
                zone: &host.listed.zone,
                is_outdated: is_old && self.replaces,
                // An old node need not have the devices that the new settings bring.
                works: if is_old { needs.is_ready(node) } else { needs.are_met_by(node) },
                goes_first: match self.replaces {
                    true => node.is_some_and(|node| node.was_cordoned_by_provider()),
                    false => hosts.iter().all(|other| other.instance.launched_at <= host.instance.launched_at),
                },
            });
        }
        let working = candidates.iter().filter(|candidate| candidate.works).count();
        progress.lacking.store((group.desired.unsigned_abs() as usize).saturating_sub(working), Relaxed);
        progress.trial.judge(self.joining, &group, &candidates).await?;
        let surplus = surge::surplus(&group) + surge::excess(&group, self.size);
        match decide(self.rolling.limits(group.desired - surplus), group.desired, surplus, &candidates) {
            Step::AwaitSpare(spare) if self.joining.cannot_launch(&group).await? => {
                return Ok(Poll::Done((Step::Surge(-spare), group)));
            }
            Step::AwaitSpare(_) | Step::Wait => {}
            step => return Ok(Poll::Done((step, group))),
        }
        let late = hosts.iter().zip(&candidates).filter(|(_, state)| !state.works && !state.is_outdated);
        let late = late.map(|(host, _)| &host.listed).collect_vec();
        let obstacles = self.joining.obstacles(&group, &late, &nodes, group.wants_more_than(hosts.len())).await?;
        Ok(Poll::Waiting(match obstacles.is_empty() {
            true => format!("Auto Scaling to bring {name} down to {} instances", group.desired),
            false => format!("new nodes of {name}, before it gives up any more old ones: {obstacles}"),
        }))
    }

    /// Each is ended as soon as it is empty: the pods of the others may need its successor.
    async fn remove(&self, group: &Group, removals: &[Removal], nodes: &Nodes) -> Result<()> {
        let (Joining { aws, kube, name, .. }, limit) = (self.joining, self.rolling.drain_timeout);
        let ids = removals.iter().map(|removal| removal.id.clone()).collect_vec();
        wait::begin_step(&format!("taking {} out of {name}", some_of(&ids)), limit.into());
        let (registered, unregistered): (Vec<_>, Vec<_>) = ids.into_iter().partition(|id| nodes.contains_key(id));
        self.end(removals, &unregistered).await?;
        let mut drain = Drain::new(aws, kube, limit).leaving(&group.target_groups);
        drain.add(registered.into_iter().map(|id| (id.clone(), nodes[&id].clone())).collect()).await?;
        while !drain.is_done() {
            let round = drain.round().await?;
            if !round.drained.is_empty() {
                self.end(removals, &round.drained).await?;
                wait::renew(limit.into());
                drain.renew();
            } else if let Some(obstacle) = drain.pause(round).await {
                return Err(cannot_drain(&obstacle));
            } else if self.joining.ended.are_waiting() {
                self.group().await?;
            }
        }
        Ok(())
    }

    async fn end(&self, removals: &[Removal], drained: &[String]) -> Result<()> {
        let Joining { aws, ended, .. } = self.joining;
        for some in drained.chunks(ENDED_AT_ONCE) {
            let group = self.group().await?;
            let running = fleet::running(aws, &group).await?;
            let is_there = |removal: &&Removal| {
                some.contains(&removal.id) && running.iter().any(|(listed, _)| listed.id == removal.id)
            };
            let with = |scales_in: bool| {
                removals
                    .iter()
                    .filter(is_there)
                    .filter(|removal| removal.scales_in == scales_in)
                    .map(|removal| removal.id.as_str())
                    .collect_vec()
            };
            let (scaling_in, replaced) = (with(true), with(false));
            if !scaling_in.is_empty() {
                surge::scale_in(aws, &group, self.size, &scaling_in).await?;
            }
            scaling_group::end_instances(aws, &group.name, &replaced, false).await?;
            // Also those that someone else began to terminate meanwhile.
            ended.note(some.iter().map(String::as_str));
        }
        Ok(())
    }
}

pub fn cannot_drain(obstacle: &str) -> Error {
    let detail = format!(
        "{obstacle}.\n\nThe node stays, cordoned. Make room in the budget or stop the pod, and apply again; \
         or allow more time with rolling_update {{ drain_timeout }}."
    );
    Error::refused("rolling_update.drain_timeout", "A node cannot be drained", detail)
}
