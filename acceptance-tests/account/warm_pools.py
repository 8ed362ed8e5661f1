"""The steps of groups that have a warm pool."""

import time
from functools import partial

from account import costs
from account.cluster import GROUP_LABEL, Cluster, group, instance_of
from account.options import EKS
from account.waiting import expect, until


def _groups(c: Cluster) -> dict[str, str | None]:
    """The OS of each, by name. Import leaves a default unset."""
    return {"warm": None, "warm-bottlerocket": "bottlerocket"} if c.kind == EKS else {"warm": None}


def _named(c: Cluster, name: str) -> dict[str, str]:
    return {"AutoScalingGroupName": c.main.state()[name]["autoscaling_group_name"]}


def _stopped(c: Cluster, name: str) -> set[str]:
    instances = c.run.listed("autoscaling", "describe_warm_pool", "Instances", **_named(c, name))
    return {one["InstanceId"] for one in instances if one["LifecycleState"] == "Warmed:Stopped"}


def fill(c: Cluster) -> None:
    for name, os in _groups(c).items():
        # It fills again after the scale-out, so that the destroy meets a warm instance too.
        c.groups[name] = group(name, [costs.PLAIN], os=os, min_size=0, warm_pool={"min_size": 1})
    c.main.settle()
    for name in _groups(c):
        # Less than the timeout of the launch hook, if the OS has one, so the instance itself must have completed it.
        until(partial(_stopped, c, name), f"a stopped instance in the warm pool of {name}", 20)
        expect(not c.nodes(f"{GROUP_LABEL}={name}"), f"A warm instance of {name} has registered a Node.")


def scale_out(c: Cluster) -> None:
    """As an autoscaler would."""
    for name in _groups(c):
        warm, began = _stopped(c, name), time.monotonic()
        c.run.aws("autoscaling").set_desired_capacity(**_named(c, name), DesiredCapacity=1)
        (node,) = c.await_nodes(f"{GROUP_LABEL}={name}")
        c.notes.append(f"The node of {name} was Ready within {time.monotonic() - began:.0f} seconds.")
        expect(instance_of(node) in warm, f"The node of {name} did not come from its warm pool.")
    c.main.expect_empty_plan()
