"""One cluster of one member, a pool and no group, which the tests share. The last destroys it."""

import pytest

import issuers
from bed.kube.api import NODES
from lab.cluster.cloud_controller import provider_id
from lab.containers import BUSYBOX
from lab_tier.trial import BACKUPS, LONG_TIMEOUT, Trial, leaving_no_trace, soon
from lab_tier.writer import Writer
from scenario import CLUSTER, GOVCLOUD, GPU_TAINT, GROUP, group, pool

POOL = pool(labels={"team": "batch"}, taints=["dedicated=batch:NoSchedule"], body="kubelet { max_pods = 42 }")


def write(t, *blocks, body=""):
    t.write(POOL, *blocks, members=1, body=f"karpenter {{}}\n{issuers.issuer_block()}\n{body}")


@pytest.fixture(scope="module")
def t(tmp_path_factory):
    with leaving_no_trace() as stack:
        t = Trial(stack, tmp_path_factory.mktemp("one-member"))
        t.cloud.make_bucket(GOVCLOUD, issuers.BUCKET)
        issuers.open_bucket(t.cloud)
        write(t)
        t.tf.settle()
        yield t


def test_a_pods_token_verifies_against_the_published_keys(t):
    pods, issuer = "/api/v1/namespaces/default/pods", t.tf[CLUSTER]["oidc_issuer"]
    container = {
        "name": "show",
        "image": BUSYBOX,
        "command": ["cp", "/aws/token", "/dev/termination-log"],
        "volumeMounts": [{"name": "aws", "mountPath": "/aws"}],
    }
    projection = {"serviceAccountToken": {"audience": "sts.amazonaws.com", "path": "token"}}
    pod = {
        "nodeName": t.members()[0].id,
        "hostNetwork": True,
        "restartPolicy": "Never",
        "containers": [container],
        "volumes": [{"name": "aws", "projected": {"sources": [projection]}}],
    }
    t.api.create(pods, {"metadata": {"name": "bearer"}, "spec": pod})
    soon(lambda: t.api.get(f"{pods}/bearer")["status"]["phase"] == "Succeeded", "the pod to show its token")
    token = t.api.get(f"{pods}/bearer")["status"]["containerStatuses"][0]["state"]["terminated"]["message"]
    t.api.delete(f"{pods}/bearer")

    claims = issuers.verified_claims(t.cloud, token)
    assert (claims["iss"], claims["aud"]) == (issuer, ["sts.amazonaws.com"])
    assert claims["sub"] == "system:serviceaccount:default:default"
    # Tokens from before a cluster had the issuer stay good.
    (server,) = t.api.items("/api/v1/pods?labelSelector=component%3Dkube-apiserver").values()
    flags = [flag for flag in server["spec"]["containers"][0]["command"] if "service-account-issuer" in flag]
    assert [flag.partition("=")[2] for flag in flags] == [issuer, "https://kubernetes.default.svc.cluster.local"]


def test_an_instance_with_the_pools_user_data_registers_as_karpenter_requires(t):
    assert not t.workers()
    instance_id = t.lab.cluster.karpenter.launch("batch", "m5.large")
    machine = soon(lambda: t.lab.machines.get(instance_id), "the instance")
    t.await_boot(machine)
    t.await_nodes()

    node = t.api.get(f"{NODES}/{instance_id}")
    assert node["spec"]["providerID"] == provider_id(machine.instance)
    own_taints = [taint for taint in node["spec"]["taints"] if "kubernetes.io/" not in taint["key"]]
    assert [(taint["key"], taint["effect"]) for taint in own_taints] == [("karpenter.sh/unregistered", "NoExecute")]
    # Karpenter plans by the class's settings, and passes none of them to the kubelet.
    planned = t.api.get("/apis/karpenter.k8s.aws/v1/ec2nodeclasses/batch")["spec"]["kubelet"]
    assert int(node["status"]["capacity"]["pods"]) == planned["maxPods"] == 42


def test_apply_names_the_instance_whose_script_failed_but_none_of_its_output(t):
    before = set(t.lab.machines)
    write(t, group(LONG_TIMEOUT, min_size=1, pre_join_script="echo größe unbekannt >&2; exit 3"))
    (error,) = t.tf.apply(fails=True).errors
    (instance_id,) = t.lab.machines.keys() - before
    assert error["address"] == GROUP
    for words in (instance_id, "pre_join_script", "exited with 3", "/var/log/pre_join_script.log"):
        assert words in error["detail"]
    assert "unbekannt" not in error["detail"]

    write(t)
    t.tf.settle()
    soon(lambda: t.lab.machines.keys() == before, "the failed instance to end")


def gpu_group(**arguments):
    return group(LONG_TIMEOUT, instance_types=["g4dn.xlarge"], taints=["nvidia.com/gpu:NoSchedule"], **arguments)


def test_a_gpu_node_has_its_taint_once_after_an_edit_and_after_size_zero(t):
    others = set(t.lab.machines)

    def settled_node(**arguments):
        write(t, gpu_group(desired_size=1, **arguments))
        t.tf.settle()
        (instance_id,) = soon(lambda: t.lab.machines.keys() - others, "the instance")
        soon(lambda: t.api.get(f"{NODES}/{instance_id}")["status"]["allocatable"].get("nvidia.com/gpu"), "the GPU")
        node = t.api.get(f"{NODES}/{instance_id}")
        assert [taint for taint in node["spec"]["taints"] if taint["key"] == "nvidia.com/gpu"] == [GPU_TAINT]
        return node

    first = settled_node()
    write(t, gpu_group(desired_size=1, labels={"edited": "yes"}))
    t.tf.apply()
    assert t.lab.machines.keys() - others == {first["metadata"]["name"]}
    t.terminate(t.lab.machines[first["metadata"]["name"]])
    (successor,) = soon(lambda: t.lab.machines.keys() - others, "a successor")
    t.await_boot(t.lab.machines[successor])
    assert settled_node(labels={"edited": "yes"})["metadata"]["labels"]["edited"] == "yes"

    write(t, gpu_group(desired_size=0, labels={"edited": "yes"}))
    t.tf.apply()
    soon(lambda: t.lab.machines.keys() == others, "the group to be empty")
    settled_node(labels={"edited": "yes"})


def test_a_node_with_a_broken_gpu_never_joins_and_says_why(t):
    before = set(t.lab.machines)
    t.lab.gpus.are_broken = True
    write(t, gpu_group(desired_size=2, labels={"edited": "yes"}))
    (error,) = t.tf.apply(fails=True).errors
    (instance_id,) = t.lab.machines.keys() - before
    assert instance_id in error["detail"]
    assert "nvidia-smi found 0 of 1 GPUs" in error["detail"]
    assert not t.api.get(f"{NODES}/{instance_id}")

    write(t)
    t.tf.settle()


def test_restore_takes_the_cluster_back_to_a_backup(t):
    nodes = t.workers()
    with Writer(t) as writer:
        backed_up = writer.await_more()
        write(t, body=BACKUPS)
        t.tf.settle()
        too_late = writer.await_next()
    (backup,) = t.backups()
    t.command("restore", backup, "--yes")
    assert backed_up <= writer.stored()
    assert too_late not in writer.stored()

    t.tf.settle()
    t.await_nodes()
    assert t.workers() == nodes


def test_it_ends_with_nothing_left_though_the_pool_has_a_node(t):
    plan = t.tf.plan()
    assert (plan.changes, plan.warnings) == ({}, [])
    earlier = t.backups()
    t.end()
    assert t.backups()[:-1] == earlier
