"""Pools that the last release made keep their nodes under this one, by the real Karpenter's judgement."""

import pytest

from bed.kube.devices import GPU
from provider.test_upgraded_provider import last_release
from upstream_tier.provisioning import HELD, OnEks, SelfManaged, named, started

KUBELET = 'kubelet {\nmax_pods = 30\neviction_hard = { "memory.available" = "5%" }\n}'
SHARED = {
    "plain": {},
    "gpu": {"instance_types": ["g4dn.xlarge"]},
    "efa": {"instance_types": ["c5n.9xlarge"]},
    "tuned": {"body": HELD + KUBELET, "pre_join_script": "true", "labels": {"team": "web"}},
}
BOTTLEROCKET = {
    "bottlerocket": {"os": "bottlerocket", "body": HELD + KUBELET, "extra_user_data": 'settings.motd = "a"'}
}


@pytest.mark.parametrize(
    ("kind", "pools"), [(OnEks, SHARED | BOTTLEROCKET), (SelfManaged, SHARED)], ids=["eks", "self-managed"]
)
def test_an_apply_with_the_new_provider_drifts_no_node(tmp_path_factory, kind, pools):
    with started(kind, tmp_path_factory) as k:
        k.karpenter_block = "karpenter {}"
        with last_release(k):
            if kind is OnEks:
                k.prepare()
            k.write(*(named(name, **{"body": HELD} | settings) for name, settings in pools.items()))
            k.tf.apply()
        for name in pools:
            k.deploy(name, {GPU: 1} if name == "gpu" else None)
        instances = {k.instance(k.await_host(name))["InstanceId"] for name in pools}

        assert "will be replaced" not in k.tf.plan().text
        k.tf.apply()
        # The self-test would change the pool's user data, so it is left to the user.
        again = k.tf.plan()
        assert (again.changes, [one["summary"] for one in again.warnings]) == ({}, ["GPUs of gpu are not tested"])
        if kind is OnEks:
            k.install_chart()
        k.await_leader()
        assert (k.drifted(), k.launched()) == (set(), instances)
        k.end()
