//! How many instances a group has beyond its size. A tag keeps the count, because an autoscaler may move the size in
//! mid-roll and a killed apply saves no state.
//!
//! A tag and a size cannot change in one request. So the tag first gives both counts and the sign by which to tell
//! whether the request was carried out: `BEFORE AFTER max SIZE`, or `BEFORE AFTER gone INSTANCE`.

use kcluster_core::render::names::mark;
use kcluster_core::spec::group::{GroupSpec, Size};

use crate::aws::Aws;
use crate::aws::scaling_group::{self, Group};
use crate::reconcile::Result;

pub fn is_rolling(group: &Group) -> bool {
    group.tags.contains_key(mark::SURGE)
}

/// Never so many that giving them back would take the group below its least size.
pub fn surplus(group: &Group) -> i32 {
    let has_gone = |id: &str| group.counted().all(|instance| instance.id != id);
    let count = group.tags.get(mark::SURGE).map_or(0, |tag| read(tag, group.max, has_gone));
    count.min(group.desired - group.min).max(0)
}

/// The desired size, without what a roll's surge has added.
pub fn own_size(group: &Group) -> i32 {
    group.desired - surplus(group)
}

/// A group's surplus under new settings. With rolling turned off it keeps what the surge has added, as far as its
/// sizes allow, so that no node need go.
pub fn remaining_surplus(group: &Group, spec: &GroupSpec) -> i32 {
    if spec.rolls || spec.size.desired.is_some() { surplus(group) } else { 0 }
}

fn read(tag: &str, max: i32, has_gone: impl Fn(&str) -> bool) -> i32 {
    let count = match tag.split(' ').collect::<Vec<_>>()[..] {
        [_, after, "max", size] if size.parse() == Ok(max) => after,
        [_, after, "gone", instance] if has_gone(instance) => after,
        [before, ..] => before,
        [] => "",
    };
    count.parse().unwrap_or(0)
}

/// How many more it has than its settings allow, beside its surplus.
pub fn excess(group: &Group, size: Size) -> i32 {
    (group.desired - surplus(group) - size.desired.unwrap_or(size.max)).max(0)
}

/// The sizes to give a group now, and its surplus if it has instances to lose. With `drains` it keeps those instances
/// for the roll, because Auto Scaling would end them with their pods on them.
pub fn sizes_for_now(wanted: Size, desired: i32, surplus: i32, drains: bool) -> (Size, Option<i32>) {
    let size = wanted.applied_to(desired - surplus);
    if !drains || size >= desired {
        return (Size { desired: wanted.desired.or((surplus > 0).then_some(size)), ..wanted }, None);
    }
    let surplus = surplus.min(desired - size);
    (Size { min: wanted.min, max: desired.max(wanted.max + surplus), desired: None }, Some(surplus))
}

/// Returns when it can be read back.
pub async fn record(aws: &Aws, group_name: &str, surplus: i32) -> Result<()> {
    write(aws, group_name, &surplus.to_string()).await
}

async fn write(aws: &Aws, group_name: &str, value: &str) -> Result<()> {
    scaling_group::set_tag(aws, group_name, mark::SURGE, value).await?;
    let shows = |group: &Group| group.tags.get(mark::SURGE).is_some_and(|tag| tag == value);
    scaling_group::await_group(aws, group_name, "show its tag", shows).await
}

/// Adds instances, or with a negative number gives up ones that were never launched. The most size moves too, so
/// that an autoscaler keeps the room that it had.
pub async fn add(aws: &Aws, group: &Group, more: i32) -> Result<()> {
    let (before, max) = (surplus(group), (group.max + more).max(group.launch.on_demand_base()));
    let after = (before + more).max(0);
    write(aws, &group.name, &format!("{before} {after} max {max}")).await?;
    // Read again, to leave an autoscaler the least time in which to be overruled.
    let desired = scaling_group::find(aws, &group.name).await?.map_or(group.desired, |now| now.desired);
    scaling_group::resize(aws, &group.name, None, max, Some((desired + more).max(group.min).min(max))).await?;
    record(aws, &group.name, after).await
}

/// Ends instances and has none launched in their place, unless an autoscaler has lowered the size meanwhile.
pub async fn scale_in(aws: &Aws, group: &Group, size: Size, instances: &[&str]) -> Result<()> {
    let name = &group.name;
    let (beyond_size, surged) = instances.split_at(instances.len().min(excess(group, size).unsigned_abs() as usize));
    scaling_group::end_instances(aws, name, beyond_size, true).await?;
    // One at a time: after a kill, an instance that the tag names may go for another reason, and is then miscounted.
    let mut left = None;
    for instance in surged {
        let seen = scaling_group::find(aws, name).await?.map_or(0, |now| surplus(&now));
        // A read may lag behind the last termination.
        let before = left.map_or(seen, |left| seen.min(left));
        if before == 0 {
            scaling_group::end_instance(aws, name, instance, false).await?;
            continue;
        }
        write(aws, name, &format!("{before} {} gone {instance}", before - 1)).await?;
        let has_shrunk = scaling_group::end_instance(aws, name, instance, true).await?;
        left = Some(before - i32::from(has_shrunk));
        if !has_shrunk {
            record(aws, name, before).await?;
        }
    }
    if let Some(left) = left {
        record(aws, name, left).await?;
    }
    // Or an autoscaler would fill the room again for the pods that were evicted.
    match scaling_group::find(aws, name).await? {
        Some(now) => set_max(aws, &now, now.desired.max(size.max + surplus(&now))).await,
        None => Ok(()),
    }
}

/// Or the nearest that the group's on-demand base allows.
pub async fn set_max(aws: &Aws, group: &Group, max: i32) -> Result<()> {
    let max = max.max(group.launch.on_demand_base());
    if group.max == max { Ok(()) } else { scaling_group::resize(aws, &group.name, None, max, None).await }
}

/// For a group that has its own sizes again.
pub async fn close(aws: &Aws, group_name: &str) -> Result<()> {
    scaling_group::remove_tag(aws, group_name, mark::SURGE).await?;
    scaling_group::await_group(aws, group_name, "lose its tag", |group| !is_rolling(group)).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tag_is_true_whether_or_not_the_request_was_carried_out() {
        let has_gone = |id: &str| id == "i-gone";
        let counts =
            [("2", 2), ("0 2 max 5", 2), ("0 2 max 7", 0), ("2 1 gone i-gone", 1), ("2 1 gone i-here", 2), ("?", 0)];
        for (tag, count) in counts {
            assert_eq!(read(tag, 5, has_gone), count, "{tag}");
        }
    }

    #[test]
    fn the_surplus_outlasts_an_edit_of_the_sizes() {
        let size = |min, max, desired| Size { min, max, desired };
        assert_eq!(sizes_for_now(size(1, 2, None), 3, 1, true), (size(1, 3, None), Some(1)));
        assert_eq!(sizes_for_now(size(1, 2, None), 3, 1, false), (size(1, 2, Some(2)), None));
        assert_eq!(sizes_for_now(size(0, 9, Some(1)), 4, 1, true), (size(0, 10, None), Some(1)));
        assert_eq!(sizes_for_now(size(1, 2, None), 5, 0, true), (size(1, 5, None), Some(0)));
        assert_eq!(sizes_for_now(size(5, 9, None), 3, 1, true), (size(5, 9, Some(5)), None));
        assert_eq!(sizes_for_now(size(0, 9, None), 3, 0, true), (size(0, 9, None), None));
    }
}
