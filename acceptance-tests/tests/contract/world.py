"""What happens without the operator. Each event returns what it did, in words, or None if it could do nothing."""

from collections import Counter, defaultdict

from bed.aws.call import Call, Refusal
from bed.aws.catalog import Release
from bed.aws.cloud import BED_KEY
from bed.aws.ec2.instances import RUNNING
from bed.kube.api import NODE_CLAIMS, NODE_CLASSES, NODE_POOLS, NODES, is_true
from contract.configuration import GROUPS, POOL
from contract.witness import name_of

TOLERANT = [{"key": "only", "operator": "Exists"}]


class World:
    def __init__(self, s, witness):
        self.s, self.cloud, self.witness, self.workloads = s, s.bed.cloud, witness, witness.workloads
        # By group, since the last plan: how many instances it has had launched.
        self.added = Counter()
        # By group: the largest size that it has asked for, and the images that it has chosen in the console.
        self.most_asked, self.images = Counter(), defaultdict(set)
        # Whether a plan is waiting to be applied.
        self.is_plan_saved = False
        self._count, self._claims = 0, {}

    def note_plan(self):
        """What it has asked for and not yet got is launched after the plan too."""
        groups = self.witness.groups().items()
        self.added = +Counter({name: one.settings["DesiredCapacity"] - len(one.counted()) for name, one in groups})

    def _number(self):
        self._count += 1
        return self._count

    def _group(self, label):
        return next(((n, g) for n, g in self.witness.groups().items() if n.startswith(label)), (None, None))

    def _call(self, name, group, operation, **params):
        """Auto Scaling acts on what came before first, so that all that this call ends is known to be the world's."""
        scaler = self.cloud.scaler
        with self.cloud.gateway.lock:
            scaler.tick()
            size, ended = len(group.counted()), len(scaler.endings)
            desired = group.settings["DesiredCapacity"]
            call = Call("autoscaling", operation, self.s.region, BED_KEY, params | {"AutoScalingGroupName": group.name})
            try:
                getattr(self.cloud.autoscaling, operation)(call)
            except Refusal:
                return False
            scaler.tick()
            own = [(one.instance_id, one.cause) for one in scaler.endings[ended:] if one.group == group.name]
            self.witness.worlds.update(own)
            now = group.settings["DesiredCapacity"]
            self.added[name] += max(now - max(desired, size) + len(own), 0)
            self.most_asked[name] = max(self.most_asked[name], now)
        return True

    def autoscale(self, draw, label):
        name, group = self._group(label)
        if not group:
            return None
        least, was, most = (group.settings[key] for key in ("MinSize", "DesiredCapacity", "MaxSize"))
        size = min(max(was + draw.choice([-2, -1, 1, 1, 2, 3]), least), most)
        if size < was and draw.random() < 0.5 and group.counted():
            # cluster-autoscaler chooses the node itself.
            identity = draw.choice(group.counted())["InstanceId"]
            request = {"InstanceId": identity, "ShouldDecrementDesiredCapacity": True}
            is_done = self._call(name, group, "terminate_instance_in_auto_scaling_group", **request)
            return f"an autoscaler ends {identity} of {name}" if is_done else None
        is_done = size != was and self._call(name, group, "set_desired_capacity", DesiredCapacity=size)
        return f"an autoscaler takes {name} from {was} to {size}" if is_done else None

    def reclaim(self, draw, label):
        name, group = self._group(label)
        with self.cloud.gateway.lock:
            instances, noticed = self.witness.instances(), self.cloud.scaler.interrupted()
            lasting = [instances[entry["InstanceId"]] for entry in group.counted()] if group else []
            spot = [one["InstanceId"] for one in lasting if one["InstanceLifecycle"] and one["State"] == RUNNING]
            if not (spot := [identity for identity in spot if identity not in noticed]):
                return None
            self.cloud.scaler.interrupt(identity := draw.choice(spot))
            self.witness.worlds.add((identity, "spot"))
            self.added[name] += 1
        return f"EC2 reclaims {identity} of {name}"

    def age(self, draw, label):
        name, group = self._group(label)
        if not (group and group.counted()):
            return None
        identity = draw.choice(group.counted())["InstanceId"]
        # A plan that sets a lifetime later must announce it.
        if "MaxInstanceLifetime" in group.settings or self.is_plan_saved:
            self.witness.worlds.add((identity, "lifetime"))
        self.added[name] += "MaxInstanceLifetime" in group.settings
        self.s.age([identity], days=10)
        return f"{identity} of {name} is ten days older"

    def publish(self, draw, label):
        number = self._number()
        with self.cloud.gateway.lock:
            self.cloud.catalog.publish(release := Release(f"v{2026 + number}0101", f"1.{52 + number}.0"))
        return f"AWS publishes {release.al2023} and {release.bottlerocket}"

    def set_sizes(self, draw, label):
        name, group = self._group(label)
        least = draw.randint(0, 2)
        sizes = {"MinSize": least, "MaxSize": draw.randint(max(least, 1), 5)}
        is_done = group and self._call(name, group, "update_auto_scaling_group", **sizes)
        return f"in the console, {name} gets {sizes}" if is_done else None

    def set_version_back(self, draw, label):
        name, group = self._group(label)
        with self.cloud.gateway.lock:
            if not (template := group and self.witness.template(group)):
                return None
            launched = int(self.cloud.autoscaling.launch_data(self.s.region, group.settings)[0]["Version"])
            if not (older := [number for number in template.versions if number < launched]):
                return None
            named = {"LaunchTemplateId": template.id, "Version": str(older[-1])}
            source = {"LaunchTemplate": named}
            if "MixedInstancesPolicy" in group.settings:
                source = {"MixedInstancesPolicy": {"LaunchTemplate": {"LaunchTemplateSpecification": named}}}
            if not self._call(name, group, "update_auto_scaling_group", **source):
                return None
            self.images[name].add(template.versions[older[-1]]["LaunchTemplateData"]["ImageId"])
        return f"in the console, {name} is set back from version {launched} to {older[-1]}"

    def delete_template(self, draw, label):
        name, group = self._group(label)
        if not (template := group and self.witness.template(group)):
            return None
        self.s.aws("ec2").delete_launch_template(LaunchTemplateId=template.id)
        return f"in the console, the launch template of {name} is deleted"

    def deploy(self, draw):
        """An app for each group. Some may run on any, and some tolerate the taints that the operator may add."""
        words = []
        for label in GROUPS:
            where = draw.choice([{"home": label}, {"home": label}, {"shared": "yes"}])
            replicas, tolerations = draw.randint(2, 3), draw.choice([[], [], TOLERANT])
            self.workloads.deploy(label, replicas, nodeSelector=where, tolerations=tolerations)
            words.append(f"{replicas} pods of {label} on {where}{', tolerant' if tolerations else ''}")
            words[-1] += f" ({self.budget(draw, label)})"
        self.workloads.detach_ticks = draw.choice([3, 10, None])
        return f"{'; '.join(words)}; volumes detach after {self.workloads.detach_ticks} ticks"

    def budget(self, draw, label):
        if not (app := self.workloads.apps.get(label)):
            return None
        least = draw.choice([0, 0, 1, app.replicas - 1, app.replicas - 1, app.replicas])
        self.workloads.protect(label, least)
        return f"the budget of {label} keeps {least} of {app.replicas}"

    def loosen_all(self):
        for label in self.workloads.apps:
            self.workloads.protect(label, 0)

    def place(self, draw, label):
        _, group = self._group(label)
        instances, nodes = self.witness.instances(), self.s.api.items(NODES)
        names = [instances[entry["InstanceId"]]["PrivateDnsName"] for entry in group.counted()] if group else []
        if not (names := [name for name in names if name in nodes and _takes_pods(nodes[name])]):
            return None
        pod, node = f"pod-{self._number()}", draw.choice(names)
        if draw.random() < 0.3:
            self.workloads.place(pod, node)
            return f"{pod}, with no controller, starts on {node} of {label}"
        self.workloads.place(pod, node, "StatefulSet", claim=pod)
        return f"{pod}, with a claim, starts on {node} of {label}"

    def launch_in_pool(self, draw, label):
        pools, classes = self.s.api.items(NODE_POOLS), self.s.api.items(NODE_CLASSES)
        lasting = [name for name in pools if name in classes and "deletionTimestamp" not in pools[name]["metadata"]]
        running = [one for one in self.witness.instances().values() if one["State"] == RUNNING]
        if not lasting or sum(name_of(one).startswith(POOL) for one in running) >= 2:
            return None
        name = min(lasting)
        identity = self.s.bed.karpenter.launch(name)["metadata"]["name"]
        self._claims[identity] = (name, _launch_settings(pools[name], classes[name]))
        self.added[name] += 1
        return f"Karpenter launches {identity} in {name}"

    def end_drifted_claims(self):
        """As Karpenter does after an apply. These endings are the provider's."""
        claims, pools, classes = map(self.s.api.items, (NODE_CLAIMS, NODE_POOLS, NODE_CLASSES))
        for identity, (name, settings) in self._claims.items():
            is_there = identity in claims and name in pools and name in classes
            if is_there and settings != _launch_settings(pools[name], classes[name]):
                self.s.api.delete(f"{NODE_CLAIMS}/{identity}")


def _takes_pods(node):
    return is_true(node, "Ready") and not node["spec"].get("unschedulable") and not node["spec"].get("taints")


def _launch_settings(pool, node_class):
    template = pool["spec"]["template"]
    return template.get("metadata"), template["spec"].get("taints"), node_class["spec"]


# With their weights.
DURING_APPLY = {World.autoscale: 6, World.reclaim: 2, World.budget: 2, World.set_version_back: 3, World.publish: 1}
EVENTS = DURING_APPLY | {World.budget: 3, World.set_version_back: 1, World.publish: 3, World.place: 3, World.age: 1}
EVENTS |= {World.set_sizes: 1, World.delete_template: 1, World.launch_in_pool: 3}
