"""One cluster of three members and two workers, under load, which the tests share in turn. The last destroys it."""

from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from bed.aws.call import tag_dict, tag_list
from bed.kube.api import CONFIG_MAPS, DAEMON_SETS, NODES, PODS
from lab import image
from lab.programs import KUBERNETES, OLDER_KUBERNETES
from lab_tier import workload
from lab_tier.load import Load
from lab_tier.trial import BACKUPS, Trial, etcd_members, etcdctl, leaving_no_trace, soon, summaries
from scenario import CLUSTER, group

COREDNS = "/apis/apps/v1/namespaces/kube-system/deployments/coredns"
FIRST_BOOT = "kcluster/first-boot"


def write(t, version=KUBERNETES, body="", **control_plane):
    t.write(
        group(min_size=2, max_size=2), members=3, kubernetes_version=version, control_plane=control_plane, body=body
    )


@pytest.fixture(scope="module")
def t(tmp_path_factory):
    with leaving_no_trace() as stack:
        t = Trial(stack, tmp_path_factory.mktemp("upgrade-and-repair"), image.FOR_SOAK_TIER)
        write(t, OLDER_KUBERNETES)
        t.tf.settle()
        t.load = stack.enter_context(Load(t))
        yield t


def seen_during(action, look):
    """Each different thing that `look` gives, from before the action until after it."""
    seen = [soon(look, "a look at the cluster")]
    with ThreadPoolExecutor(1) as executor:
        acting, is_done = executor.submit(action), False
        while not is_done:
            is_done = bool(wait([acting], 0.5).done)
            if (latest := soon(look, "a look at the cluster")) != seen[-1]:
                seen.append(latest)
    acting.result()
    return seen


def booted_members(t):
    return {member.id for member in t.members().values() if "kcluster: boot finished" in member.console}


def image_of(api, path):
    return api.request("GET", path)["spec"]["template"]["spec"]["containers"][0]["image"]


def test_one_apply_upgrades_members_then_add_ons_then_workers(t):
    def add_on_images():
        return {image_of(t.api, path) for path in (f"{DAEMON_SETS}/kube-proxy", COREDNS)}

    def progress():
        # Last stage first: each can only advance meanwhile, so none seems early that was not.
        workers = len({worker.id for worker in t.workers()} - old)
        add_ons = len(add_on_images() - old_images)
        members = booted_members(t)
        return {"members": len(members - old), "add-ons": add_ons, "workers": workers, "serving": len(members)}

    t.await_health()
    old, old_images, identities = set(t.lab.machines), add_on_images(), etcd_members(t.members()[0])
    t.api.patch(f"{CONFIG_MAPS}/kube-proxy", {"data": {"note": "a user's"}})
    write(t)
    assert summaries(t.tf.plan().warnings) == ["Members of prod will be replaced", "Nodes of workers will be replaced"]

    stages = seen_during(t.tf.settle, progress)
    assert stages[-1] == {"members": 3, "add-ons": 2, "workers": 2, "serving": 3}
    assert all(stage["serving"] >= 2 for stage in stages), stages
    assert all(stage["members"] == 3 for stage in stages if stage["add-ons"]), stages
    assert all(stage["add-ons"] == 2 for stage in stages if stage["workers"]), stages

    t.await_nodes()
    assert [node["status"]["nodeInfo"]["kubeletVersion"] for node in t.api.items(NODES).values()] == [
        f"v{KUBERNETES}"
    ] * 5
    assert t.api.get("/version")["gitVersion"] == f"v{KUBERNETES}"
    assert etcd_members(t.members()[0]) == identities
    assert t.api.get(f"{CONFIG_MAPS}/kube-proxy")["data"]["note"] == "a user's"

    def running_add_ons():
        pods = workload.ready(t.api.items(f"{PODS}?labelSelector=k8s-app in (kube-proxy,kube-dns)").values())
        return sorted(pod["spec"]["containers"][0]["image"] for pod in pods)

    expected = [image_of(t.api, COREDNS)] * 2 + [f"registry.k8s.io/kube-proxy:v{KUBERNETES}"] * 5
    soon(lambda: running_add_ons() == expected, "the new add-ons' pods")
    t.load.check()
    t.await_health()


def test_a_bad_flag_stops_at_the_first_member_and_undoing_it_repairs_that(t):
    before = t.members()
    write(t, apiserver_args={"service-node-port-range": "plenty"})
    (error,) = t.tf.apply(fails=True).errors
    (index,) = [index for index, member in t.members().items() if member is not before[index]]
    broken = t.members()[index]
    for words in (broken.id, "--service-node-port-range", "plenty"):
        assert words in error["detail"]
    t.load.check()
    assert [found for found in t.problems() if broken.id in str(found) and "plenty" in found["cause"]]

    write(t)
    t.tf.settle()
    assert set(before.values()) - set(t.members().values()) == {before[index]}
    assert t.members()[index] is not broken
    t.await_nodes()
    t.load.check()
    t.await_health()


def test_a_lost_volume_is_rebuilt_from_its_peers(t):
    before, identities = t.members(), etcd_members(t.members()[0])
    t.lose_volumes(1)
    written = t.load.writer.await_more()
    soon(lambda: {"member-unhealthy", "etcd-no-spare"} <= {found["kind"] for found in t.problems()}, "health's word")

    assert t.tf.plan().changes[CLUSTER] == "update"
    t.tf.settle()
    rebuilt, now = t.members()[1], etcd_members(t.members()[0])
    assert (t.members()[0], t.members()[2]) == (before[0], before[2])
    assert now.keys() == identities.keys()
    assert [address for address in now if now[address] != identities[address]] == [rebuilt.address]
    own_copy = etcdctl(rebuilt, "get", "--consistency=s", "--keys-only", "--prefix", "/registry/configmaps/default/")
    assert own_copy["count"] >= len(written)
    assert FIRST_BOOT not in tag_dict(t.volumes()[1]["Tags"])
    t.await_nodes()
    t.load.check()
    t.await_health()


def give_blank_volume(t, lost, tags):
    specification = {"ResourceType": "volume", "Tags": lost["Tags"] + tag_list(tags)}
    same = {key: lost[key] for key in ("AvailabilityZone", "Size", "VolumeType", "Encrypted")}
    t.aws("ec2").create_volume(TagSpecifications=[specification], **same)


def test_two_lost_volumes_stop_the_cluster_and_never_start_an_empty_store(t):
    t.backed_up = t.load.writer.await_more()
    write(t, body=BACKUPS)
    t.tf.settle()
    assert len(t.backups()) == 1
    t.too_late = t.load.writer.await_next()
    t.load.check()

    survivor, lost = t.members()[0], t.lose_volumes(1, 2)
    (error,) = t.tf.apply(fails=True).errors
    assert error["summary"] == "etcd has lost its quorum"
    assert "restore" in error["detail"]
    assert (list(t.volumes()), t.members()[0]) == ([0], survivor)
    assert "api-unreachable" in {found["kind"] for found in t.problems()}

    give_blank_volume(t, lost[1], {})
    give_blank_volume(t, lost[2], {FIRST_BOOT: "join"})
    for index, words in {1: "holds no etcd data", 2: "no other member has a quorum"}.items():
        member = t.members()[index]
        soon(lambda member=member, words=words: words in member.console, f"member {index} to say why it stops")
        assert member.output("find", "/var/lib", "-path", "/var/lib/etcd/*", "-name", "*.wal") == ""
        assert member.output("ss", "--no-header", "--listening", "--tcp", "sport = 2379 or sport = 6443") == ""
    # The one copy that is left is as it was.
    assert "kvs" in etcdctl(survivor, "get", "--consistency=s", f"/registry/configmaps/default/{t.too_late}")


def test_restore_brings_the_data_back_and_apply_settles(t):
    (backup,), workers, writer = t.backups(), t.workers(), t.load.writer
    assert backup in t.command("backups")
    # No backup has what was written after it.
    writer.forget_all_but(t.backed_up)
    t.command("restore", backup, "--yes")
    assert t.too_late not in writer.stored()

    restored = t.members()
    t.tf.settle()
    assert (t.members(), t.workers()) == (restored, workers)
    assert len(etcd_members(restored[0])) == 3
    t.await_nodes()
    t.load.check()
    t.await_health()


def test_it_ends_with_nothing_left(t):
    t.load.close()
    workload.remove(t.api)
    t.end()
