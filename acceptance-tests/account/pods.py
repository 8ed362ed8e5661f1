"""Steps that run pods."""

import json
import secrets
from contextlib import suppress
from typing import Any

from account.cluster import GROUP_LABEL, Cluster, has, instance_of
from account.run import TAG, Json
from account.waiting import Failure, expect, until

DEFAULT = "/api/v1/namespaces/default"
PODS, CLAIMS, SERVICES = (f"{DEFAULT}/{kind}" for kind in ("pods", "persistentvolumeclaims", "services"))
BUSYBOX = "public.ecr.aws/docker/library/busybox:1.37"
# NVIDIA's runtime brings nvidia-smi from the node, and that needs glibc.
WITH_GLIBC = "public.ecr.aws/amazonlinux/amazonlinux:2023"
GPU = "nvidia.com/gpu"


def _start(c: Cluster, command: list[str], container: Json | None = None, **spec: Any) -> str:
    name = f"{command[0]}-{secrets.token_hex(3)}"
    main = {"name": "main", "image": BUSYBOX, "command": command} | (container or {})
    # It tries again while CoreDNS or the network plugin is starting.
    spec = {"containers": [main], "restartPolicy": "OnFailure", "terminationGracePeriodSeconds": 1} | spec
    c.create(PODS, {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
    return name


def _logs(c: Cluster, names: list[str]) -> list[str]:
    """Waits for the pods to succeed, and then deletes them."""
    waiting: dict[str, Json] = {}

    def have_succeeded() -> bool:
        waiting.clear()
        pods = {pod["metadata"]["name"]: pod for pod in c.get(PODS)["items"]}
        waiting.update({name: pods[name] for name in names if pods[name]["status"]["phase"] != "Succeeded"})
        return not waiting

    try:
        until(have_succeeded, "pods to succeed", 10)
        return [c.kubectl("get", "--raw", f"{PODS}/{name}/log") for name in names]
    finally:
        for name, pod in waiting.items():
            c.notes.append(f"{name} on {pod['spec'].get('nodeName')}: {json.dumps(pod['status'])}")
            with suppress(Failure):
                c.notes.append(c.kubectl("get", "--raw", f"{PODS}/{name}/log?tailLines=20"))
                events = c.get(f"{DEFAULT}/events?fieldSelector=involvedObject.name={name}")["items"]
                c.notes.extend(event["message"] for event in events)
        c.delete(PODS)


def run_on_each_node(c: Cluster) -> None:
    nodes, address = c.nodes(), c.get(f"{SERVICES}/kubernetes")["spec"]["clusterIP"]
    expect(nodes, "The cluster has no node.")
    command, anywhere = ["nslookup", "-type=a", "kubernetes.default.svc.cluster.local"], [{"operator": "Exists"}]
    names = [_start(c, command, nodeName=node["metadata"]["name"], tolerations=anywhere) for node in nodes]
    for node, log in zip(nodes, _logs(c, names), strict=True):
        expect(address in log.split(), f"A pod on {node['metadata']['name']} did not find {address}:\n{log}")
    c.notes.append(f"{len(nodes)} nodes ran a pod.")


def use_the_gpu(c: Cluster) -> None:
    (node,) = c.await_nodes(f"{GROUP_LABEL}=gpu")
    console = c.run.aws("ec2").get_console_output(InstanceId=instance_of(node), Latest=True).get("Output", "")
    said = [line.strip() for line in console.splitlines() if "kcluster: " in line and "GPU" in line]
    expect(any("GPUs passed: 1" in line for line in said), f"The GPU self-test did not pass: {said}")
    _expect_gpus(node, 1)
    _list_the_gpu(c)


def share_the_gpu(c: Cluster) -> None:
    before = {instance_of(node) for node in c.nodes(f"{GROUP_LABEL}=gpu")}
    # A surge would need twice the quota.
    rolling = {"max_surge": "0", "max_unavailable": "1"}
    c.groups["gpu"] |= {"accelerator": {"time_slices": 2}, "rolling_update": rolling}
    c.main.settle()
    (node,) = c.await_nodes(f"{GROUP_LABEL}=gpu", other_than=before)
    _expect_gpus(node, 2)
    path = f"{PODS}/{_start_with_gpu(c, ['sleep', '3600'])}"
    try:
        until(lambda: has(c.get(path), "Ready"), "the first pod to run", 10)
        _list_the_gpu(c)
    finally:
        c.delete(PODS)


def _expect_gpus(node: Json, count: int) -> None:
    offered = node["status"].get("allocatable", {})
    expect(offered.get(GPU) == str(count), f"The node does not offer {count} of {GPU}: {offered}")


def _start_with_gpu(c: Cluster, command: list[str]) -> str:
    container = {"image": WITH_GLIBC, "resources": {"limits": {GPU: "1"}}}
    return _start(c, command, container, tolerations=[{"key": GPU, "operator": "Exists"}])


def _list_the_gpu(c: Cluster) -> None:
    (log,) = _logs(c, [_start_with_gpu(c, ["nvidia-smi", "-L"])])
    expect(log.startswith("GPU 0: "), f"nvidia-smi lists no GPU:\n{log}")
    c.notes.append(log.partition(" (UUID")[0])


def write_to_a_volume(c: Cluster) -> None:
    storage = {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": c.run.id},
        "provisioner": "ebs.csi.aws.com",
        "volumeBindingMode": "WaitForFirstConsumer",
        "parameters": {"encrypted": "true", "tagSpecification_1": f"{TAG}={c.run.id}"},
    }
    c.create("/apis/storage.k8s.io/v1/storageclasses", storage)
    spec = {
        "storageClassName": c.run.id,
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
    }
    c.create(CLAIMS, {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": spec})
    mounts = {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]

    def in_ec2() -> list[Json]:
        tags = {TAG: c.run.id, "kubernetes.io/created-for/pvc/name": "data"}
        filters = [{"Name": f"tag:{key}", "Values": [value]} for key, value in tags.items()]
        return c.run.listed("ec2", "describe_volumes", "Volumes", Filters=filters)

    try:
        _logs(c, [_start(c, ["touch", "/data/file"], mounts, volumes=volumes)])
        expect(in_ec2(), "EC2 has no volume for the claim.")
    finally:
        c.delete(f"{CLAIMS}/data")
    until(lambda: not in_ec2(), "the driver to delete the volume", 10)


def get_a_load_balancer(c: Cluster) -> None:
    """It stays, since a destroy promises to remove it."""
    prefix = "service.beta.kubernetes.io/aws-load-balancer-"
    annotations = {f"{prefix}internal": "true", f"{prefix}additional-resource-tags": f"{TAG}={c.run.id}"}
    spec = {"type": "LoadBalancer", "ports": [{"port": 80}], "selector": {"app": "none"}}
    metadata = {"name": "balanced", "annotations": annotations}
    c.create(SERVICES, {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec})
    until(lambda: c.get(f"{SERVICES}/balanced")["status"]["loadBalancer"].get("ingress"), "a load balancer", 10)


def drain_a_terminated_node(c: Cluster) -> None:
    selector = f"{GROUP_LABEL}=general"
    (node,) = c.await_nodes(selector)
    path = f"{PODS}/{_start(c, ['sleep', '3600'], nodeName=node['metadata']['name'])}"
    until(lambda: has(c.get(path), "Ready"), "the pod to run", 10)
    # The finalizer keeps the pod, and with it the word on how it ended.
    _set_finalizers(c, path, ["kcluster.test/keep"])
    try:
        request = {"InstanceId": instance_of(node), "ShouldDecrementDesiredCapacity": False}
        c.run.aws("autoscaling").terminate_instance_in_auto_scaling_group(**request)
        until(lambda: "deletionTimestamp" in c.get(path)["metadata"], "the pod to be told to stop")
        reasons = [
            one.get("reason") for one in c.get(path)["status"]["conditions"] if one["type"] == "DisruptionTarget"
        ]
    finally:
        _set_finalizers(c, path, [])
    c.await_nodes(selector, other_than={instance_of(node)})
    expect(reasons == ["EvictionByEvictionAPI"], f"The pod was not evicted, but ended by {reasons}.")
    c.main.expect_empty_plan()


def _set_finalizers(c: Cluster, path: str, finalizers: list[str]) -> None:
    pod = c.get(path)
    # So that a change of its status meanwhile is no conflict.
    del pod["metadata"]["resourceVersion"]
    pod["metadata"]["finalizers"] = finalizers
    c.kubectl("replace", "--raw", path, "--validate=false", "-f", "-", given=pod)
