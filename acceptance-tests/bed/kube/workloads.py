"""Pods on fake Nodes. The API server judges each eviction; this plays the controllers and kubelets around it."""

import uuid
from collections import Counter
from dataclasses import dataclass, field

from bed.aws.call import Json
from bed.aws.cloud import Cloud
from bed.kube.api import BUDGETS, NODES, Api, is_true, racing
from bed.kube.attachments import Attachments
from bed.kube.scheduling import fits, untolerated

PODS = "/api/v1/namespaces/default/pods"
# A pod takes this many ticks to stop, so that whoever does not wait for it is found out.
TICKS_TO_STOP = 2


@dataclass
class App:
    replicas: int
    spec: Json
    # The fewest replicas that have been ready at once, since all first were.
    fewest: int | None = None
    uid: str = field(default_factory=lambda: str(uuid.uuid4()))


class Workloads:
    """All are in the default namespace, and labelled `app`."""

    def __init__(self, cloud: Cloud, api: Api) -> None:
        self.apps: dict[str, App] = {}
        # By pod: "evicted" or "deleted" if it stopped in its own time, "killed" if its instance ended under it.
        self.fates: dict[str, str] = {}
        # Set by a test: pods that do not stop when they are told to.
        self.stubborn: set[str] = set()
        # Set by a test: for how many ticks a VolumeAttachment outlasts its pod; None is for ever.
        self.detach_ticks: int | None = 10
        self._attachments = Attachments(api)
        self.torn = self._attachments.torn
        self._stopping: Counter[str] = Counter()
        self._cloud, self._api = cloud, api

    def deploy(self, name: str, replicas: int, **spec: object) -> App:
        """Replicas that spread over the nodes. `spec` goes in each pod's."""
        self.apps = self.apps | {name: App(replicas, spec)}
        return self.apps[name]

    def protect(self, app: str, min_available: int, name: str | None = None) -> None:
        """Makes or changes a disruption budget, named APP-budget unless told."""
        name = name or f"{app}-budget"
        spec = {"minAvailable": min_available, "selector": {"matchLabels": {"app": app}}}
        if self._api.get(f"{BUDGETS}/{name}"):
            self._api.patch(f"{BUDGETS}/{name}", {"spec": spec})
        else:
            self._api.create(BUDGETS, {"metadata": {"name": name}, "spec": spec})

    def place(
        self, name: str, node: str, owner: str | None = None, claim: str | None = None, **metadata: object
    ) -> None:
        """One pod that nothing replaces. `owner` is its controller's kind, and `claim` names its volume's."""
        owners = [_owner(owner, name, str(uuid.uuid4()))] if owner else []
        spec = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]} if claim else {}
        self._create(name, node, {"name": name, "ownerReferences": owners} | metadata, spec)
        if claim:
            self._attachments.attach(name, node, claim)

    def pods(self, app: str | None = None) -> dict[str, Json]:
        return self._api.items(f"{PODS}?labelSelector=app={app}" if app else PODS)

    def tick(self) -> None:
        attached = self._attachments.names()
        # Budgets first: an eviction after this makes the status that is written below a conflict.
        budgets, pods, nodes = self._api.items(BUDGETS), self.pods(), self._api.items(NODES)
        running = {instance["InstanceId"] for instance in self._cloud.instances()}
        live = {name: n for name, n in nodes.items() if n["spec"].get("providerID", "").split("/")[-1] in running}
        for pod in pods.values():
            with racing():
                self._run(pod, nodes, live)
        for name in attached:
            self._attachments.follow(name, pods, live, self.detach_ticks)
        lasting = [pod for pod in pods.values() if "deletionTimestamp" not in pod["metadata"]]
        for name, budget in budgets.items():
            with racing():
                self._count(name, budget, _of(budget["spec"]["selector"]["matchLabels"]["app"], lasting))
        for name, app in self.apps.items():
            own = _of(name, lasting)
            ready = sum(is_true(pod, "Ready") and pod["spec"]["nodeName"] in live for pod in own)
            if app.fewest is not None or ready == app.replicas:
                app.fewest = ready if app.fewest is None else min(ready, app.fewest)
            if len(own) < app.replicas:
                with racing():
                    self._replicate(name, app, own, live)

    def _run(self, pod: Json, nodes: dict[str, Json], live: dict[str, Json]) -> None:
        """The kubelet's part, the taint manager's, and that of the collector of pods whose Node has gone."""
        name, node = pod["metadata"]["name"], pod["spec"]["nodeName"]
        if node not in live:
            self.fates.setdefault(name, "killed")
            if node not in nodes:
                self._remove(name)
        elif "deletionTimestamp" in pod["metadata"]:
            self._stopping[name] += 1
            if self._stopping[name] > TICKS_TO_STOP and name not in self.stubborn:
                self.fates[name] = "evicted" if is_true(pod, "DisruptionTarget") else "deleted"
                self._remove(name)
        elif untolerated(pod["spec"], live[node], "NoExecute"):
            self._api.delete(f"{PODS}/{name}")
        elif pod["status"]["phase"] == "Pending":
            status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
            metadata = {"resourceVersion": pod["metadata"]["resourceVersion"]}
            self._api.patch(f"{PODS}/{name}/status", {"metadata": metadata, "status": status})

    def _count(self, name: str, budget: Json, pods: list[Json]) -> None:
        """The disruption controller's part. A pod whose eviction has been granted is as good as gone."""
        names, least = {pod["metadata"]["name"] for pod in pods}, budget["spec"]["minAvailable"]
        granted = {pod: time for pod, time in budget["status"].get("disruptedPods", {}).items() if pod in names}
        healthy = sum(is_true(pod, "Ready") and pod["metadata"]["name"] not in granted for pod in pods)
        status = {
            "observedGeneration": budget["metadata"]["generation"],
            "expectedPods": len(pods),
            "currentHealthy": healthy,
            "desiredHealthy": least,
            "disruptionsAllowed": max(healthy - least, 0),
        } | ({"disruptedPods": granted} if granted else {})
        if status != budget["status"]:
            self._api.request("PUT", f"{BUDGETS}/{name}/status", budget | {"status": status})

    def _replicate(self, name: str, app: App, own: list[Json], live: dict[str, Json]) -> None:
        def takes_pods(node: Json) -> bool:
            is_open = is_true(node, "Ready") and not node["spec"].get("unschedulable")
            return is_open and fits(app.spec, node)

        def rank(node: str) -> tuple[int, int]:
            return len(untolerated(app.spec, live[node], "PreferNoSchedule")), load[node]

        load = Counter(pod["spec"]["nodeName"] for pod in own)
        if chosen := min((n for n in live if takes_pods(live[n])), key=rank, default=None):
            metadata = {"generateName": f"{name}-", "ownerReferences": [_owner("ReplicaSet", name, app.uid)]}
            made = self._create(name, chosen, metadata, app.spec)
            # A tick is far slower than a scheduler, and so must not act on a Node that was cordoned meanwhile.
            if not (node := self._api.get(f"{NODES}/{chosen}")) or not takes_pods(node):
                self._remove(made["metadata"]["name"])

    def _create(self, app: str, node: str, metadata: Json, spec: Json) -> Json:
        spec = {"nodeName": node, "containers": [{"name": "main", "image": "example.invalid/app"}]} | spec
        return self._api.create(PODS, {"metadata": {"labels": {"app": app}} | metadata, "spec": spec})

    def _remove(self, name: str) -> None:
        self._api.delete(f"{PODS}/{name}?gracePeriodSeconds=0")


def _of(app: str, pods: list[Json]) -> list[Json]:
    return [pod for pod in pods if pod["metadata"]["labels"]["app"] == app]


def _owner(kind: str, name: str, uid: str) -> Json:
    group = {"Job": "batch/v1", "Node": "v1"}.get(kind, "apps/v1")
    return {"apiVersion": group, "kind": kind, "name": name, "uid": uid, "controller": True}
