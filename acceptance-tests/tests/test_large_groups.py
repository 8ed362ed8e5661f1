"""A destroy's descriptors and AWS calls do not grow node by node."""

import os
import time
from collections import Counter
from contextlib import suppress

import pytest

from bed.kube.api import NODES
from bed.kube.workloads import PODS
from bed.serving import eventually
from plans import APPLY, details, running
from rolls import GROUP_LABEL
from scenario import group

DESCRIPTORS = 200


def limit_descriptors(s):
    """Returns the file that holds the id of the provider's latest process."""
    (plugin,), pid = s.directory.glob("home/mirror/**/terraform-provider-kcluster"), s.directory / "pid"
    plugin.write_text(plugin.read_text().replace("exec ", f"ulimit -n {DESCRIPTORS}\necho $$ >'{pid}'\nexec "))
    return pid


def populate(s, size):
    """Far quicker than the bed's own controllers. Each node gets a pod that stops only when the test lets it."""
    with s.bed.cloud.gateway.lock:
        for _ in range(size + 1):
            s.bed.cloud.scaler.tick()
    for instance in s.bed.cloud.instances():
        name, zone = instance["PrivateDnsName"], instance["Placement"]["AvailabilityZone"]
        node = {
            "metadata": {"name": name, "labels": {GROUP_LABEL: "workers"}},
            "spec": {"providerID": f"aws:///{zone}/{instance['InstanceId']}"},
            "status": {"conditions": [{"type": "Ready", "status": "True"}]},
        }
        s.api.create(NODES, node)
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "app", "uid": "app", "controller": True}
        spec = {"nodeName": name, "containers": [{"name": "main", "image": "example.invalid/app"}]}
        s.api.create(PODS, {"metadata": {"generateName": "app-", "ownerReferences": [owner]}, "spec": spec})


@pytest.mark.parametrize("size", [150, pytest.param(1000, marks=pytest.mark.soak)])
def test_a_large_group_is_drained_with_few_descriptors_and_calls(s, size):
    def is_over_or(check):
        with suppress(OSError, ValueError):
            held.append(len(os.listdir(f"/proc/{int(pid.read_text())}/fd")))
        return destroying.poll() is not None or check()

    def evicted():
        time.sleep(size / 1000)
        return sum("deletionTimestamp" in pod["metadata"] for pod in s.api.items(PODS).values())

    pid, held = limit_descriptors(s), [0]
    s.bed.kubelets.paused = True
    s.write(group(min_size=size, max_size=size, wait_for_nodes=False))
    s.tf.apply()
    populate(s, size)
    assert len(running(s)) == size

    before, started = len(s.bed.cloud.provider_calls()), time.monotonic()
    destroying = s.tf.start("apply", "-destroy", *APPLY[1:], "-target=kinstance_group.g")
    eventually(lambda: is_over_or(lambda: evicted() == size), "the evictions", 300)
    # The pods are slow to stop, so that every node's drain is under way at once.
    slow = time.monotonic() + 3
    eventually(lambda: is_over_or(lambda: time.monotonic() > slow), "the pods to stop")
    left = len(running(s))
    s.api.delete(f"{PODS}?gracePeriodSeconds=0")
    eventually(lambda: is_over_or(lambda: False), "the end of the destroy", 300)
    warnings = s.tf.finish(destroying).warnings

    calls = Counter(call.action for call in s.bed.cloud.provider_calls()[before:])
    print(f"{size} nodes: {time.monotonic() - started:.0f} s, {max(held)} descriptors, {calls.total()} calls to AWS")
    print(dict(calls.most_common()))
    assert (left, running(s)) == (size, set())
    assert [summary for summary in details(warnings) if "not drained" in summary] == []
    assert calls.total() < size
