"""Takes the record of each step from the bed, and never from what the provider says of itself."""

import time

from bed.aws.autoscaling import is_terminating, template_of
from bed.aws.call import Call, tag_dict
from bed.aws.ec2.instances import RUNNING
from bed.aws.ec2.region import INSTANCE
from bed.kube.api import BUDGETS, NODE_CLASSES, NODES
from bed.pace import Pace
from bed.serving import eventually
from contract.record import Boot, Departure, Loss, Record
from rolls import EXCLUDED, GROUP_LABEL, instance_of

# A pod whose budget has had room for this many ticks could have been evicted.
TICKS_TO_EVICT = 4
# With no change for so many, the controllers have nothing left to do.
TICKS_TO_REST = 3


def name_of(instance):
    """Of its group or pool."""
    tags = tag_dict(instance["Tags"])
    return tags.get("karpenter.sh/nodepool") or tags[GROUP_LABEL]


class Witness:
    """One of the bed's controllers."""

    def __init__(self, s, workloads):
        self.s, self.cloud, self.workloads = s, s.bed.cloud, workloads
        self.record = Record()
        # The world says here which endings are its own doing, as pairs of an instance and a cause.
        self.worlds = set()
        # By node: when the provider first wrote to it in this apply.
        self.touched = {}
        # The instances and the pods that there were when the last plan was made.
        self._foreseen = set()
        # By pod: its instance, whether it has a controller, and for how many ticks it has been free to go.
        self._pods = {}
        # By instance: when it was first seen to be ending.
        self._ending_since = {}
        self._told, self._last_seen, self._still = set(), None, 0
        s.bed.spare_cpu()
        (self._pace,) = (wrapper for wrapper in self.cloud.gateway.wrappers if isinstance(wrapper, Pace))

    def instances(self):
        """All that there have been, by id and in the order of their launch."""
        with self.cloud.gateway.lock:
            return {one["InstanceId"]: dict(one) for one in self.cloud.regions.get(self.s.region).all(INSTANCE)}

    def groups(self):
        """Auto Scaling's own, by the resource's name."""
        with self.cloud.gateway.lock:
            lasting = [group for group in self.cloud.autoscaling.groups.values() if not group.deleting]
            return {group.tags[GROUP_LABEL]["Value"]: group for group in lasting}

    def tick(self):
        pods, budgets = self.workloads.pods(), self.s.api.items(BUDGETS)
        instances = self.instances()
        # A node's name may come round again.
        on_node = {one["PrivateDnsName"]: identity for identity, one in instances.items()}
        running = {identity for identity, one in instances.items() if one["State"] == RUNNING}
        for name, pod in pods.items():
            budget, node = budgets.get(f"{pod['metadata']['labels']['app']}-budget"), pod["spec"]["nodeName"]
            is_held = "deletionTimestamp" in pod["metadata"] or (budget and not budget["status"]["disruptionsAllowed"])
            host, _, free = self._pods.get(name, (on_node[node], True, TICKS_TO_EVICT))
            if host in running:
                free = 0 if is_held else free + 1
            self._pods[name] = (host, bool(pod["metadata"].get("ownerReferences")), free)
        with self.cloud.gateway.lock:
            entries = [entry for group in self.cloud.autoscaling.groups.values() for entry in group.instances]
            seen = [(entry["InstanceId"], entry["LifecycleState"]) for entry in entries]
            is_ending = self.cloud.scaler.interrupted() or any(map(is_terminating, entries))
            for ending in self.cloud.scaler.endings:
                self._ending_since.setdefault(ending.instance_id, time.monotonic())
        seen += [running, *(one["metadata"]["resourceVersion"] for one in [*pods.values(), *budgets.values()])]
        is_moving = is_ending or seen != self._last_seen or any(self._pods[name][0] not in running for name in pods)
        self._last_seen, self._still = seen, 0 if is_moving else self._still + 1
        if self._still < TICKS_TO_REST:
            self._keep_pace()

    def _keep_pace(self):
        """The controllers rest unless something is written through the bed's front, and the world goes around that."""
        self._pace(Call("kubernetes", "Patch", "", "", {}), lambda: None)

    def await_rest(self):
        self._still = 0
        self._keep_pace()
        eventually(lambda: self._still >= TICKS_TO_REST, "the bed to come to rest", seconds=180)

    def note_plan(self):
        self._foreseen = self.instances().keys() | self._pods.keys()

    def losses(self):
        """Those that no record has yet."""
        with self.cloud.gateway.lock:
            instances = self.instances()
            causes = {i: "ec2" for i, one in instances.items() if one["State"] != RUNNING}
            causes |= {ending.instance_id: ending.cause for ending in reversed(self.cloud.scaler.endings)}
        return [
            Loss(
                identity,
                name_of(instances[identity]),
                cause,
                is_worlds=(identity, cause) in self.worlds,
                was_node=identity not in self.s.bed.kubelets.refusals,
                is_unforeseen=identity not in self._foreseen and self.record.unforeseen[name_of(instances[identity])],
            )
            for identity, cause in causes.items()
            if ("loss", identity) not in self._told
        ]

    def take(self):
        """The record since the last. The bed must be at rest."""
        record, instances = self.record, self.instances()
        record.losses = self.losses()
        lost = {loss.instance: loss for loss in record.losses}
        self._told |= {("loss", identity) for identity in lost}
        for identity, one in instances.items():
            if self._is_news("boot", identity):
                record.boots.append(Boot(identity, name_of(one), one["ImageId"]))
        for pod, fate in dict(self.workloads.fates).items():
            if self._is_news("pod", pod):
                identity, has_controller, free = self._pods[pod]
                host, loss, node = instances[identity], lost.get(identity), instances[identity]["PrivateDnsName"]
                is_bare = not has_controller and pod in self._foreseen
                record.departures.append(Departure(pod, name_of(host), fate, loss, free < TICKS_TO_EVICT, is_bare))
                if loss and fate == "evicted" and pod in self.workloads.torn and node in self.touched:
                    loss.torn_after = self._ending_since[loss.instance] - self.touched[node]
        self.record, self.touched = Record(), {}
        return record

    def _is_news(self, *fact):
        is_new = fact not in self._told
        self._told.add(fact)
        return is_new

    def next_boots(self):
        """What each group and pool would launch now."""
        with self.cloud.gateway.lock:
            launch_data = self.cloud.autoscaling.launch_data
            images = [
                (name, launch_data(self.s.region, group.settings)[1]["ImageId"])
                for name, group in self.groups().items()
                if self.template(group)
            ]
        for name, node_class in self.s.api.items(NODE_CLASSES).items():
            images += [(name, term["id"]) for term in node_class["spec"]["amiSelectorTerms"]]
        return [Boot("the next instance", name, image) for name, image in images]

    def template(self, group):
        """None if it has been deleted."""
        return self.cloud.templates.templates.get(template_of(group.settings)["LaunchTemplateId"])

    def marks(self):
        """What is left of drains and rolls, by group."""
        nodes = {instance_of(node): node for node in self.s.api.items(NODES).values()}
        return {name: list(_marks(group, nodes)) for name, group in self.groups().items()}


def _marks(group, nodes):
    if "kcluster/surge" in group.tags:
        yield "it has the tag kcluster/surge"
    # The provider keeps AZRebalance suspended for good.
    for process in {one["ProcessName"] for one in group.settings.get("SuspendedProcesses", [])} - {"AZRebalance"}:
        yield f"{process} is suspended"
    for identity in {entry["InstanceId"] for entry in group.counted()} & nodes.keys():
        spec, metadata = nodes[identity]["spec"], nodes[identity]["metadata"]
        marks = {
            "cordoned": spec.get("unschedulable") or "kcluster/cordoned" in metadata.get("annotations", {}),
            "excluded from load balancers": EXCLUDED in metadata["labels"],
            "tainted as outdated": any(taint["key"] == "kcluster/outdated" for taint in spec.get("taints", [])),
        }
        if held := [mark for mark, is_there in marks.items() if is_there]:
            yield f"{identity} is {' and '.join(held)}"
