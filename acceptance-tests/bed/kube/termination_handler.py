"""A stand-in for aws-node-termination-handler 1.25.6 in its IMDS mode, in which it never completes a lifecycle hook.

It acts as its own service account, so that the API server's RBAC and admission judge each request.
"""

from bed.aws.call import Json
from bed.aws.cloud import Cloud
from bed.kube.api import ALL_PODS, DAEMON_SETS, NODES, SERVICE_ACCOUNTS, Api, ApiError, racing
from bed.kube.scheduling import fits
from bed.self_managed import handler_chart
from bed.self_managed.addons import Addons

NAME = "aws-node-termination-handler"
EXCLUDED = "node.kubernetes.io/exclude-from-external-load-balancers"
SPOT, LIFECYCLE = "spot-itn", "asg-lifecycle-termination"
SWITCHES = {SPOT: "ENABLE_SPOT_INTERRUPTION_DRAINING", LIFECYCLE: "ENABLE_ASG_LIFECYCLE_DRAINING"}
# The program's own, which are not the chart's.
ON_BY_DEFAULT = {"ENABLE_SPOT_INTERRUPTION_DRAINING"}


class TerminationHandler:
    def __init__(self, cloud: Cloud, api: Api, addons: Addons) -> None:
        # What the API server has answered to requests that it refused, other than for a budget.
        self.refusals: set[str] = set()
        self._cloud, self._api, self._addons = cloud, api, addons

    def tick(self) -> None:
        scaler = self._cloud.scaler
        events = [(i, SPOT) for i in scaler.interrupted()] + [(i, LIFECYCLE) for i in scaler.terminating()]
        if not events:
            return
        running = {instance["InstanceId"] for instance in self._cloud.instances()}
        nodes = {node["spec"].get("providerID", "").split("/")[-1]: node for node in self._api.items(NODES).values()}
        for pod in self._pods():
            for identity, event in events:
                if identity in running and identity in nodes and self._notices(pod, nodes[identity], event):
                    self._handle(pod, nodes[identity]["metadata"]["name"], event)

    def _pods(self) -> list[Json]:
        """The spec of each installed handler's pods."""
        pods = [found["spec"]["template"]["spec"] for found in self._api.items(DAEMON_SETS).values()]
        if release := self._addons.installed.get(NAME):
            pods.append(handler_chart.pod(release.values | release.user_values))
        return [pod for pod in pods if NAME in pod["containers"][0]["image"]]

    def _notices(self, pod: Json, node: Json, event: str) -> bool:
        source = _variables(pod).get("NODE_NAME", {}).get("valueFrom", {}).get("fieldRef", {})
        starts = source.get("fieldPath") == "spec.nodeName" and self._api.get(f"{SERVICE_ACCOUNTS}/{_account(pod)}")
        # A hop limit of one keeps any other pod from instance metadata.
        reads_metadata = pod.get("hostNetwork") and not _is_on(pod, "ENABLE_SQS_TERMINATION_DRAINING")
        acts = _is_on(pod, SWITCHES[event]) and not _is_on(pod, "DRY_RUN")
        return bool(fits(pod, node) and starts and reads_metadata and acts)

    def _handle(self, pod: Json, node: str, event: str) -> None:
        """The event stays in the metadata, so whatever fails is tried again."""
        api = self._api.as_service_account(_account(pod), node)
        try:
            with racing():
                _cordon(api, pod, node, event)
                if not _is_on(pod, "CORDON_ONLY"):
                    _drain(api, node)
        except ApiError as refusal:
            self.refusals.add(str(refusal))


def _cordon(api: Api, pod: Json, name: str, event: str) -> None:
    path, taint = f"{NODES}/{name}", {"key": f"{NAME}/{event}", "value": event, "effect": "NoSchedule"}
    api.request("GET", f"{NODES}?labelSelector=kubernetes.io/hostname={name}")
    node = api.request("GET", path)
    if _is_on(pod, "TAINT_NODE") and taint not in (taints := node["spec"].get("taints", [])):
        metadata = {"resourceVersion": node["metadata"]["resourceVersion"]}
        api.patch(path, {"metadata": metadata, "spec": {"taints": [*taints, taint]}})
    if _is_on(pod, "EXCLUDE_FROM_LOAD_BALANCERS") and node["metadata"]["labels"].get(EXCLUDED) != NAME:
        api.patch(path, {"metadata": {"labels": {EXCLUDED: NAME}}})
    if not node["spec"].get("unschedulable"):
        api.patch(path, {"spec": {"unschedulable": True}})


def _drain(api: Api, node: str) -> None:
    """As `kubectl drain --force --ignore-daemonsets` does."""
    for pod in api.request("GET", f"{ALL_PODS}?fieldSelector=spec.nodeName={node}")["items"]:
        metadata = pod["metadata"]
        namespace, owners = f"namespaces/{metadata['namespace']}", metadata.get("ownerReferences", [])
        path = f"/api/v1/{namespace}/pods/{metadata['name']}"
        if owners and owners[0]["kind"] == "DaemonSet":
            api.get(f"/apis/apps/v1/{namespace}/daemonsets/{owners[0]['name']}")
        elif "deletionTimestamp" in metadata:
            api.get(path)
        elif "kubernetes.io/config.mirror" not in metadata.get("annotations", {}):
            try:
                api.evict(path)
            except ApiError as error:
                if error.status not in (404, 429):
                    raise


def _account(pod: Json) -> str:
    return str(pod.get("serviceAccountName", "default"))


def _variables(pod: Json) -> dict[str, Json]:
    return {variable["name"]: variable for variable in pod["containers"][0].get("env", [])}


def _is_on(pod: Json, name: str) -> bool:
    value = _variables(pod).get(name, {}).get("value")
    return value.lower() in ("1", "t", "true") if value else name in ON_BY_DEFAULT
