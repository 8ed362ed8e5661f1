"""The steps that both kinds of cluster take."""

import copy
import json

from account import costs, sweeper
from account.cluster import GROUP_LABEL, POOL_LABEL, Cluster, group, instance_of
from account.module import CLUSTER, POOL
from account.options import EKS
from account.run import FIXTURE
from account.waiting import expect, until


def make_role(c: Cluster) -> None:
    c.choose_zones()
    c.identity.create()


def add_groups(c: Cluster) -> None:
    """They have each OS, both architectures, a local disk, a placement group and more tags than a call may carry."""
    tags = {f"extra-{number}": "tag" for number in range(20)}
    c.groups["general"] = group("general", [costs.PLAIN if c.kind == EKS else costs.WITH_DISK], tags=tags)
    c.groups["spot"] = group("spot", [costs.ARM, costs.OTHER_ARM], spot={})
    if c.kind == EKS:
        placed = {"subnets": [c.fixtures["a"]], "create_placement_group": True}
        c.groups["bottlerocket"] = group("bottlerocket", [costs.WITH_DISK], os="bottlerocket", **placed)
        c.groups["managed"] = group("managed", [costs.PLAIN], managed={})
    if c.run.options.gpu:
        c.groups["gpu"] = group("gpu", [costs.GPU])
    c.main.settle()
    c.write_kubeconfig()
    nodes = {name: c.await_nodes(f"{GROUP_LABEL}={name}")[0] for name in c.groups}
    expect(c.instance(instance_of(nodes["spot"])).get("InstanceLifecycle") == "spot", "The spot node is on demand.")


def add_pool(c: Cluster) -> None:
    pool = {"cluster": "${kcluster.main.ref}", "name": "pool", "instance_types": [costs.PLAIN], "replicas": 1}
    # So that Karpenter, and CoreDNS, still run while the pool is destroyed.
    c.main.resources[POOL]["pool"] = pool | {"depends_on": [f"kcluster_instance_group.{name}" for name in c.groups]}
    c.main.settle()
    c.await_nodes(f"{POOL_LABEL}=pool")


def be_healthy(c: Cluster) -> None:
    last, proxy = [""], [f"--proxy-url={c.run.options.proxy_url}"] * bool(c.run.options.proxy_url)

    def is_healthy() -> bool:
        status, output, errors = c.command("health", "--json", *proxy)
        last[0] = output + errors
        return not status

    try:
        until(is_healthy, "health to find no problem", 5)
    finally:
        c.notes.append(last[0].strip())
    expect(not json.loads(last[0])["unverified"], "Some preflight checks could not decide on a plain network.")


def roll(c: Cluster) -> None:
    """The provider rolls the one, and EKS the other."""
    names = [name for name in ("general", "managed") if name in c.groups]
    before = {instance_of(node) for node in c.nodes()}
    for name in names:
        c.groups[name]["pre_join_script"] = "echo rolled"
    c.main.settle()
    for name in names:
        c.await_nodes(f"{GROUP_LABEL}={name}", other_than=before)
    # AWS may take a spot instance at any time.
    others = c.nodes(f"{GROUP_LABEL} notin ({','.join([*names, 'spot'])})".replace(" ", "%20"))
    expect({instance_of(node) for node in others} <= before, "The roll replaced a node of another group.")


def import_all(c: Cluster) -> None:
    """Into a state of its own, so that a failure here loses nothing that the destroy needs."""
    module = c.module("imported")
    module.resources = copy.deepcopy(c.main.resources)
    ids = {
        f"{kind}.{name}": c.name if kind == CLUSTER else f"{c.name}/{name}"
        for kind, named in module.resources.items()
        for name in named
    }
    module.other_blocks = {"import": [{"to": address, "id": identity} for address, identity in ids.items()]}
    module.expect_plan(dict.fromkeys(ids, "import"))
    module.settle()


def destroy(c: Cluster) -> None:
    try:
        c.trials.destroy()
    finally:
        c.main.destroy()
    left: list[str] = []

    def is_clean() -> bool:
        # The last backup is kept on purpose.
        found = [one for one in sweeper.find(c.run) if FIXTURE not in one.tags and one.kind != "bucket"]
        left[:] = sorted({str(one) for one in found} - c.earlier)
        return not left

    try:
        until(is_clean, "what was destroyed to go", 5)
    finally:
        c.notes.extend(f"Left: {one}" for one in left)


def sweep(c: Cluster) -> None:
    left = sweeper.sweep(c.run, c.notes.append)
    expect(not left, "\n".join(["These remain, and may cost money:", *left]))
