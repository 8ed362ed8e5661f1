//! Changing how many instances a group has.

use futures::{StreamExt, TryStreamExt};

use super::{Group, find};
use crate::aws::Aws;
use crate::aws::call::{send_once, sender};
use crate::reconcile::wait::{self, PROPAGATION, Poll, retrying};
use crate::reconcile::{Result, few_at_a_time};

/// A size that is `None` stays. Returns when the change can be read back.
pub async fn resize(aws: &Aws, name: &str, min: Option<i32>, max: i32, desired: Option<i32>) -> Result<()> {
    let request = aws.autoscaling.update_auto_scaling_group().auto_scaling_group_name(name);
    let request = request.set_min_size(min).max_size(max).set_desired_capacity(desired);
    let update = sender!("autoscaling:UpdateAutoScalingGroup", request);
    retrying(PROPAGATION, |error| error.has_code(&["ScalingActivityInProgress"]), update).await?;
    await_group(aws, name, "take its new size", |group| group.max == max).await
}

/// Returns false if the instance was on its way out already, in which case the desired size has not moved.
pub async fn end_instance(aws: &Aws, name: &str, id: &str, lowers_desired: bool) -> Result<bool> {
    Ok(end_instances(aws, name, &[id], lowers_desired).await? == 1)
}

/// Returns how many were not on their way out already.
pub async fn end_instances(aws: &Aws, name: &str, ids: &[&str], lowers_desired: bool) -> Result<usize> {
    let requests = Vec::from_iter(ids.iter().map(|id| terminate(aws, name, id, lowers_desired)));
    let answers: Vec<bool> = match lowers_desired {
        // AWS does not promise that changes of one size add up when they overlap.
        true => futures::stream::iter(requests).buffered(1).try_collect().await?,
        false => few_at_a_time(requests).await?,
    };
    let ended = answers.into_iter().filter(|has_ended| *has_ended).count();
    if ended > 0 {
        await_group(aws, name, &format!("let go of {}", ids.join(", ")), |group| are_out(group, ids)).await?;
    }
    Ok(ended)
}

async fn terminate(aws: &Aws, name: &str, id: &str, lowers_desired: bool) -> Result<bool> {
    wait::begin_step(&format!("terminating {id}"), std::time::Duration::ZERO);
    let request = aws.autoscaling.terminate_instance_in_auto_scaling_group().instance_id(id);
    let end = send_once!(
        aws_sdk_autoscaling,
        "autoscaling:TerminateInstanceInAutoScalingGroup",
        request.should_decrement_desired_capacity(lowers_desired),
        "ScalingActivityInProgress",
        "ResourceContention"
    );
    match end.await {
        Ok(_) => Ok(true),
        Err(error)
            if error.has_code(&["ValidationError"])
                && find(aws, name).await?.is_none_or(|now| are_out(&now, &[id])) =>
        {
            Ok(false)
        }
        Err(error) => Err(error),
    }
}

fn are_out(group: &Group, ids: &[&str]) -> bool {
    group.counted().all(|instance| !ids.contains(&instance.id.as_str()))
}

/// Also returns if the group is gone.
pub async fn await_group(aws: &Aws, name: &str, to: &str, has_done: impl Fn(&Group) -> bool) -> Result<()> {
    wait::until(|| async {
        Ok(match find(aws, name).await?.is_none_or(|group| has_done(&group)) {
            true => Poll::Done(()),
            false => Poll::Waiting(format!("Auto Scaling group {name} to {to}")),
        })
    })
    .await
}
