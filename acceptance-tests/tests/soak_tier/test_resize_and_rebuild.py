"""One cluster that grows, shrinks, and is destroyed and built again under its name. The tests share it in turn."""

import pytest

from bed.aws.call import tag_dict
from bed.kube.api import CONFIG_MAPS
from lab import image
from lab_tier import workload
from lab_tier.load import Load
from lab_tier.trial import BACKUPS, Trial, etcd_members, leaving_no_trace, soon
from scenario import CLUSTER, GOVCLOUD, group, other_warnings


def write(t, members, zones):
    # At a destroy, the workload's budget cannot be met.
    workers = group('rolling_update { drain_timeout = "15s" }', min_size=1)
    t.write(workers, members=members, zones=zones, body=BACKUPS)


@pytest.fixture(scope="module")
def t(tmp_path_factory):
    with leaving_no_trace() as stack:
        t = Trial(stack, tmp_path_factory.mktemp("resize-and-rebuild"), image.FOR_SOAK_TIER)
        write(t, 1, "a")
        t.tf.settle()
        t.load = stack.enter_context(Load(t))
        yield t


def test_one_member_grows_to_three_in_new_zones(t):
    first, identity = t.members()[0], etcd_members(t.members()[0])
    write(t, 3, "abc")
    assert t.tf.settle().warnings == []

    members = t.members()
    assert members[0] is first
    assert etcd_members(first).keys() == {member.address for member in members.values()}
    assert identity.items() <= etcd_members(first).items()
    assert len({member.instance["Placement"]["AvailabilityZone"] for member in members.values()}) == 3
    assert not [volume for volume in t.volumes().values() if "kcluster/first-boot" in tag_dict(volume["Tags"])]
    soon(lambda: [len(balancer.healthy) for balancer in t.cloud.balancers().values()] == [3, 3], "three targets")
    t.await_nodes()
    t.load.check()
    t.await_health()


def test_three_members_shrink_to_one(t):
    first = t.members()[0]
    write(t, 1, "abc")
    t.tf.settle()

    soon(lambda: t.members() == {0: first}, "the other members to end")
    assert (list(etcd_members(first)), list(t.volumes())) == ([first.address], [0])
    assert [len(balancer.targets) for balancer in t.cloud.balancers().values()] == [1, 1]
    t.await_nodes()
    t.load.check()
    t.await_health()


def test_the_last_backup_restores_into_a_cluster_rebuilt_under_the_name(t):
    writer, earlier, uid = t.load.writer, set(t.backups()), t.tf[CLUSTER]["uid"]
    written = writer.await_more()
    t.load.close()
    assert len(other_warnings(t.tf.destroy())) == 1
    assert t.cloud.inventory(GOVCLOUD) == set()
    (last,) = set(t.backups()) - earlier

    write(t, 1, "a")
    t.tf.settle()
    assert t.tf[CLUSTER]["uid"] != uid
    assert writer.stored() == set()
    (stranger,) = t.workers()
    assert last in t.command("backups")
    t.command("restore", last, "--yes")
    assert written <= writer.stored()

    assert t.tf.settle().warnings == []
    (joined,) = soon(lambda: stranger not in t.workers() and t.workers(), "a node in place of the unknown one")
    t.await_boot(joined)
    t.await_nodes()
    assert set(workload.await_replicas(t).values()) == {joined.id}
    assert t.lab.cluster.host in t.api.get(f"{CONFIG_MAPS}/kube-proxy")["data"]["kubeconfig.conf"].lower()
    t.await_health()


def test_it_ends_with_nothing_left_but_backups(t):
    earlier = set(t.backups())
    workload.remove(t.api)
    t.end()
    assert earlier < set(t.backups())
