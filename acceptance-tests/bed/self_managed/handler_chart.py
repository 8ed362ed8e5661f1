"""What the chart aws-node-termination-handler 0.27.6 makes of its values, as far as a drain depends on it."""

from bed.aws.call import Json
from bed.kube.api import CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, SERVICE_ACCOUNTS, Api, racing

NAME = "aws-node-termination-handler"
RULES = [
    {"apiGroups": [""], "resources": ["nodes"], "verbs": ["get", "list", "patch", "update"]},
    {"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list"]},
    {"apiGroups": [""], "resources": ["pods/eviction"], "verbs": ["create"]},
    {"apiGroups": ["apps", "extensions"], "resources": ["daemonsets"], "verbs": ["get"]},
]
OBJECTS: dict[str, Json] = {
    SERVICE_ACCOUNTS: {},
    CLUSTER_ROLES: {"rules": RULES},
    CLUSTER_ROLE_BINDINGS: {
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": NAME},
        "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": "kube-system"}],
    },
}
# The value that sets each variable, and its default.
VARIABLES = {
    "ENABLE_SPOT_INTERRUPTION_DRAINING": ("enableSpotInterruptionDraining", True),
    "ENABLE_ASG_LIFECYCLE_DRAINING": ("enableASGLifecycleDraining", True),
    "ENABLE_SQS_TERMINATION_DRAINING": ("enableSqsTerminationDraining", False),
    "DRY_RUN": ("dryRun", False),
    "CORDON_ONLY": ("cordonOnly", False),
    "TAINT_NODE": ("taintNode", False),
    "EXCLUDE_FROM_LOAD_BALANCERS": ("excludeFromLoadBalancers", False),
}


def install(api: Api) -> None:
    """The DaemonSet is left out, since the inventory takes every DaemonSet for the provider's."""
    for collection, body in OBJECTS.items():
        with racing():
            api.create(collection, body | {"metadata": {"name": NAME}})


def uninstall(api: Api) -> None:
    for collection in OBJECTS:
        with racing():
            api.delete(f"{collection}/{NAME}")


def pod(values: Json) -> Json:
    """The spec of the DaemonSet's pods."""
    env: list[Json] = [{"name": name, "value": str(values.get(*source)).lower()} for name, source in VARIABLES.items()]
    env.append({"name": "NODE_NAME", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}})
    return {
        "serviceAccountName": NAME,
        "hostNetwork": values.get("useHostNetwork", True),
        "affinity": values.get("daemonsetAffinity", {}),
        "nodeSelector": values.get("daemonsetNodeSelector", {}),
        "tolerations": values.get("daemonsetTolerations", [{"operator": "Exists"}]),
        "containers": [{"image": NAME, "env": env}],
    }
