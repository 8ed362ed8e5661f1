"""What the tests of the real Karpenter share: a cluster that runs it, pods that need nodes, and its verdicts."""

import time
from contextlib import ExitStack, contextmanager

import yaml

from bed.aws.call import tag_dict
from bed.kube.api import NODE_CLAIMS, NODE_CLASSES, NODE_POOLS, NODES, is_true
from bed.kube.workloads import PODS
from built import Built
from scenario import CLUSTER, Scenario, group, pool
from upstream.cluster import Cluster

DEPLOYMENTS = "/apis/apps/v1/namespaces/default/deployments"
CONTROLLER = "/apis/apps/v1/namespaces/kube-system/deployments/karpenter"
EVENTS = "/api/v1/namespaces/default/events"
NODE_POOL = "karpenter.sh/nodepool"
# Karpenter still marks a node as drifted, but leaves it.
HELD = 'disruption {\nbudget { nodes = "0" }\n}\n'
PATIENCE = 180


def named(name, body="", **arguments):
    return pool(body, f"knode_pool.{name.replace('-', '_')}", name=name, **arguments)


class Provisioning:
    """To be mixed with a scenario."""

    karpenter_block = "karpenter { node_overlays = true }"

    def __init__(self, stack, directory, **options):
        (directory / "bed").mkdir()
        self.real = Cluster(stack, directory / "bed")
        super().__init__(self.real.bed, directory, **options)
        self.tf.spare_cpu()

    def wait(self, check, what):
        """Ends early if the bed has failed, and says what Karpenter has complained of."""
        deadline = time.monotonic() + PATIENCE
        while not (result := check()):
            assert not self.bed.crashes, self.bed.crashes
            assert time.monotonic() < deadline, f"gave up waiting for {what}:\n{self.complaints()}"
            time.sleep(1)
        return result

    def complaints(self):
        errors = [f"{one['message']}: {one.get('error')}" for one in self.real.karpenter.records() if "error" in one]
        stuck = [
            f"{name} {one['type']}: {one['message']}"
            for name, claim in self.api.items(NODE_CLAIMS).items()
            for one in claim.get("status", {}).get("conditions", [])
            if one["status"] != "True"
        ]
        lines = [*list(dict.fromkeys(errors))[-10:], *stuck, *self.real.refusals, *self.bed.kubelets.refusals.values()]
        return "\n".join(line[:600] for line in dict.fromkeys(lines))

    def await_leader(self):
        """Until the chart's latest pods have taken over, and the controller is at work."""

        def leads():
            if not (own := self.api.get(CONTROLLER)):
                return False
            status, wanted = own["status"], own["spec"]["replicas"]
            is_current = status.get("observedGeneration") == own["metadata"]["generation"]
            is_rolled = is_current and status.get("updatedReplicas") == status.get("replicas") == wanted
            return is_rolled and self.real.karpenter.is_leading()

        self.wait(leads, "Karpenter to start")

    def deploy(self, name, devices=None, selector=None):
        """One pod that only the pool of this name can run."""
        container = {"name": "main", "image": "example.invalid/app"}
        container["resources"] = {"requests": {"cpu": "500m"}, "limits": devices or {}}
        spec = {
            "containers": [container],
            "nodeSelector": {NODE_POOL: name} | (selector or {}),
            "tolerations": [{"key": key, "operator": "Exists"} for key in devices or {}],
        }
        template = {"metadata": {"labels": {"app": name}}, "spec": spec}
        own = {"selector": {"matchLabels": {"app": name}}, "template": template}
        self.api.create(DEPLOYMENTS, {"metadata": {"name": name}, "spec": own})

    def pods(self, name):
        return self.api.items(f"{PODS}?labelSelector=app={name}")

    def unschedulable(self, name):
        """Karpenter's events that say why it has no node for the pool's pod."""
        (pod,) = self.pods(name) or [None]
        events = self.api.items(f"{EVENTS}?fieldSelector=source=karpenter,reason=FailedScheduling").values()
        return [event["message"] for event in events if event["involvedObject"]["name"] == pod]

    def claims(self, name):
        return list(self.api.items(f"{NODE_CLAIMS}?labelSelector={NODE_POOL}={name}").values())

    def host(self, name):
        """The Node on which the pool's pod runs, once Karpenter has initialized it."""
        for pod in self.pods(name).values():
            if pod["status"]["phase"] == "Running" and (node := self.api.get(f"{NODES}/{pod['spec']['nodeName']}")):
                claims = [one for one in self.claims(name) if one.get("status", {}).get("nodeName") == name_of(node)]
                if claims and is_true(claims[0], "Initialized"):
                    return self.api.get(f"{NODES}/{name_of(node)}")
        return None

    def await_host(self, name):
        return self.wait(lambda: self.host(name), f"the pod of {name} to run on an initialized node")

    def launched(self):
        """The ids of the running instances that are any pool's."""
        return {one["InstanceId"] for one in self.bed.cloud.instances() if NODE_POOL in tag_dict(one["Tags"])}

    def drifted(self):
        """The pools that have a drifted node, once Karpenter has had time to look at each anew."""
        for name in self.api.items(NODE_CLAIMS):
            self.api.patch(f"{NODE_CLAIMS}/{name}", {"metadata": {"annotations": {"poked": str(time.time())}}})
        # It leaves no mark on a claim that it finds unchanged.
        time.sleep(10)
        claims = self.api.items(NODE_CLAIMS).values()
        return {claim["metadata"]["labels"][NODE_POOL] for claim in claims if is_true(claim, "Drifted")}

    def assert_allowed(self):
        """Neither IAM nor the chart's RBAC has refused Karpenter anything."""
        assert not self.real.refusals, self.real.refusals
        forbidden = [line for line in self.real.karpenter.log.read_text().splitlines() if "forbidden" in line]
        assert not forbidden, forbidden
        assert not self.bed.crashes, self.bed.crashes
        assert not self.bed.violations, self.bed.violations


class OnEks(Provisioning, Scenario):
    """As docs/guides/eks.md has it: the controller runs on a group, from a chart that the user installs."""

    def write(self, *blocks, cluster=None, provider=None):
        system = group(name="system", min_size=2)
        super().write(system, *blocks, cluster=cluster or self.cluster(self.karpenter_block), provider=provider)

    def prepare(self):
        self.write()
        self.tf.apply()
        self.install_chart()

    def install_chart(self):
        self.real.chart.set([yaml.safe_load(self.tf[CLUSTER]["karpenter_helm_values"])])
        self.await_leader()

    def end(self):
        """In the order that the guide's depends_on gives."""
        self.write()
        self.tf.apply()
        assert [self.api.items(kind) for kind in (NODE_POOLS, NODE_CLAIMS, NODE_CLASSES)] == [{}] * 3
        assert (self.launched(), self.api.items(f"{NODES}?labelSelector={NODE_POOL}")) == (set(), {})
        self.assert_allowed()
        self.real.chart.set(None)
        self.wait(lambda: not self.real.karpenter.pod, "Karpenter to stop")
        super().end()


class SelfManaged(Provisioning, Built):
    def write(self, *blocks, cluster=None, provider=None):
        super().write(*blocks, cluster=cluster or self.cluster(self.karpenter_block), provider=provider)


def name_of(item):
    return item["metadata"]["name"]


@contextmanager
def started(kind, tmp_path_factory, **options):
    with ExitStack() as stack:
        yield kind(stack, tmp_path_factory.mktemp("karpenter"), **options)
