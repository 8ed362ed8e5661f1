"""Draws settings, valid and not, and knows which of them break a rule that the judges do not enforce."""

import calendar
import re
import string
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum

from judges import Registration
from scenario import block


class Rule(Enum):
    """Each under its name in docs/guides/checks.md."""

    OWN_KEYS = "The provider's keys"
    OTHERS_KEYS = "Keys that others set"
    TRUE_LABELS = "Labels that are true"
    AUTOSCALER_TAG = "Keys fit a tag"
    ANNOTATION_PREFIX = "Lower-case prefixes"
    OPERANDS = "Operands"
    RANGE = "Ranges"
    ROOM = "Room in a NodeClaim"
    CRON = "Karpenter's cron"
    BUDGET = "Plain budgets"
    KUBELET = "Kubelet settings"
    BOTTLEROCKET = "Bottlerocket's kubelet"
    TAG = "AWS's tags"


@dataclass
class Case:
    # Of the resource.
    arguments: dict
    # The same without the provider: a Registration, or fields by their path in a NodePool or an EC2NodeClass.
    direct: Registration | dict
    # Whether it breaks each rule that bears on it.
    rules: dict


ALPHANUMERIC = string.ascii_letters + string.digits
GOOD_PREFIXES = ["", "", "", "example.com/", "a-b.0.io/", "xkubernetes.io/", "p" * 30 + "/"]
ODD_PREFIXES = [
    *("kubernetes.io/", "node-role.kubernetes.io/", "node-restriction.kubernetes.io/", "k8s.io/", "x.k8s.io/"),
    *("node.kubernetes.io/", "x.node.kubernetes.io/", "kubelet.kubernetes.io/", "xnode.kubernetes.io/"),
    *("kcluster/", "karpenter.sh/", "xkarpenter.sh/", "karpenter.k8s.aws/", "p" * 253 + "/", "p" * 254 + "/"),
    *("Example.com/", "a..b/", "-a/", "a_b/", "/", "a/b/"),
]
EFFECTS = ["NoSchedule", "PreferNoSchedule", "NoExecute"]
POWERS = {f"{letter}i": Decimal(1024) ** n for n, letter in enumerate("KMGTPE", 1)}
POWERS |= {suffix: Decimal(1000) ** n for n, suffix in enumerate(["n", "u", "m", "", *"kMGTPE"], -3)}
POWERS |= {"e3": Decimal("1e3"), "E-2": Decimal("1e-2"), "e+6": Decimal("1e6"), "e40": Decimal("1e40")}
SIGNALS = ["memory.available", "nodefs.available", "nodefs.inodesFree", "imagefs.available", "pid.available"]
MONTHS = {name.lower(): n for n, name in enumerate(calendar.month_abbr) if name}
WEEKDAYS = {name: n for n, name in enumerate(["sun", "mon", "tue", "wed", "thu", "fri", "sat"])}
CRON_FIELDS = [(0, 59, {}), (0, 23, {}), (1, 31, {}), (1, 12, MONTHS), (0, 6, WEEKDAYS)]


def mostly(draw, good, odd, share=0.25):
    return draw.choice(odd if draw.random() < share else good)


def word(draw):
    length = mostly(draw, [1, 2, 5, 12, 63], [0, 64], 0.1)
    letters = [draw.choice(ALPHANUMERIC + ("-_." * 4 if 0 < n < length - 1 else "")) for n in range(length)]
    if letters and draw.random() < 0.15:
        letters[draw.choice([0, length // 2, -1])] = draw.choice("-_.,=:/+*'\"\\é٣")
    return "".join(letters)


def key(draw):
    return mostly(draw, GOOD_PREFIXES, ODD_PREFIXES, 0.4) + word(draw)


def taint(draw):
    value, effect = draw.choice(["", word(draw)]), mostly(draw, EFFECTS, ["NO_SCHEDULE", "noexecute", "Evict", ""], 0.2)
    return {"key": key(draw), "effect": effect} | ({"value": value} if value else {})


def taints(draw):
    """Now and then two that share a key."""
    first = taint(draw)
    return mostly(draw, [[first]], [[first, first | {"value": "other"}], [first, first | {"effect": "NoExecute"}]])


def written(drawn):
    return [f"{one['key']}{'=' + one['value'] if 'value' in one else ''}:{one['effect']}" for one in drawn]


def fits_no_tag(name):
    return len(f"k8s.io/cluster-autoscaler/node-template/label/{name}") > 128


def kubelet_setting(draw, os):
    """The block, its fields in a KubeletConfiguration, and the rules."""
    kind = draw.choice(["kube_reserved", "system_reserved", "eviction_hard", "eviction_hard", "max_pods"])
    name = re.sub(r"_(.)", lambda found: found[1].upper(), kind)
    if kind == "max_pods":
        count = draw.choice([-1, 0, 17, 110, 1.5, 10_001, 2**31])
        return block("kubelet", "", {kind: count}), {name: count}, {Rule.RANGE: not 1 <= count <= 10_000}
    amounts = ["100Mi", "0.5Gi", "1e6", "+64M", "4096", "0", "500m", "-1Gi", "1GB", "1K", "Mi"]
    if kind == "eviction_hard":
        what = mostly(draw, SIGNALS, ["memory.free", "containerfs.available"], 0.15)
        amount = draw.choice([*amounts, "0%", "5%", "7.25%", "5.125%", "100%", "101%", "-5%", "%"])
        is_percentage = re.fullmatch(r"(\d\d?(\.\d\d?)?|100)%", amount)
        unfit = what not in SIGNALS or amount in ("0", "500m") or (amount.endswith("%") and not is_percentage)
    else:
        what, amount = mostly(draw, ["memory", "ephemeral-storage"], ["pid", "pid", "gpu"], 0.4), draw.choice(amounts)
        unfit = what == "gpu" or amount == "500m"
    rules = {
        Rule.KUBELET: unfit,
        Rule.RANGE: amount == "Mi",
        Rule.BOTTLEROCKET: os == "bottlerocket" and (what == "pid" or amount == "100%"),
    }
    return block("kubelet", "", {kind: {what: amount}}), {name: {what: amount}}, rules


def operating_system(draw):
    return draw.choice(["al2023", "bottlerocket"])


def group_labels(draw):
    taken = ["kubernetes.io/arch", "kubernetes.io/hostname", "karpenter.sh/nodepool"]
    name = mostly(draw, [key(draw)], ["topology.kubernetes.io/zone", "topology.kubernetes.io/rack", *taken], 0.15)
    labels = {name: word(draw)}
    rules = {
        Rule.OWN_KEYS: name.startswith("kcluster/"),
        Rule.OTHERS_KEYS: name in taken,
        Rule.TRUE_LABELS: name == "topology.kubernetes.io/zone",
        Rule.AUTOSCALER_TAG: fits_no_tag(name),
    }
    return Case({"labels": labels, "os": operating_system(draw)}, Registration(labels=labels), rules)


def group_taints(draw):
    drawn = taints(draw)
    rules = {Rule.AUTOSCALER_TAG: fits_no_tag(drawn[0]["key"])}
    return Case({"taints": written(drawn), "os": operating_system(draw)}, Registration(taints=drawn), rules)


def group_kubelet(draw):
    os = operating_system(draw)
    body, fields, rules = kubelet_setting(draw, os)
    return Case({"body": body, "os": os}, Registration(kubelet=fields), rules)


def pool_labels(draw):
    is_karpenters = draw.random() < 0.1
    name = draw.choice(["karpenter.sh/capacity-type", "karpenter.k8s.aws/instance-cpu"]) if is_karpenters else key(draw)
    labels = {name: word(draw)}
    rules = {Rule.OWN_KEYS: name.startswith("kcluster/"), Rule.OTHERS_KEYS: is_karpenters}
    return Case({"labels": labels}, {"pool.template.metadata.labels": labels}, rules)


def crowds(draw):
    """About as many labels, or bytes of annotations, as a NodeClaim takes."""
    count, size = draw.choice([(80, 0), (87, 0), (88, 0), (95, 0), (101, 0), (0, 249), (0, 251), (0, 257)])
    metadata = {"labels": {f"l{n}": "" for n in range(count)}, "annotations": {"a": "x" * size * 1024}}
    return Case(metadata, {"pool.template.metadata": metadata}, {Rule.ROOM: count > 87 or size > 250})


def pool_taints(draw):
    drawn = taints(draw)
    lasting, startup = draw.choice([(drawn, []), (drawn, []), ([], drawn), (drawn[:1], drawn[-1:])])
    direct = {"pool.template.spec.taints": lasting, "pool.template.spec.startupTaints": startup}
    return Case({"taints": written(lasting), "startup_taints": written(startup)}, direct, {})


def annotations(draw):
    name = mostly(draw, [key(draw)], ["Example.com/a", "karpenter.sh/do-not-disrupt"], 0.4)
    drawn = {name: draw.choice(["", "true", "a: b\n", "é" * 1000])}
    rules = {Rule.ANNOTATION_PREFIX: name.startswith("Example.com/")}
    return Case({"annotations": drawn}, {"pool.template.metadata.annotations": drawn}, rules)


def requirements(draw):
    """None narrows the instance types, of which the judges know nothing."""
    operator = mostly(draw, ["In", "In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "Gte", "Lte"], ["Is"], 0.05)
    usual = {"In": [word(draw), "b"], "NotIn": [word(draw)], "Exists": [], "DoesNotExist": []}.get(operator, ["4"])
    values = mostly(draw, [usual], [[], ["7"], ["1", "2"], ["-1"], ["1.5"], ["9" * 20], ["x"]])
    name = mostly(draw, ["example.com/tier", key(draw)], ["kubernetes.io/hostname", "karpenter.sh/nodepool"], 0.05)
    least = mostly(draw, [None], [0, 1, 2, 3, 51], 0.5) if operator == "In" else None
    arguments = {"key": name, "operator": operator, "values": values}
    direct = arguments | ({} if least is None else {"minValues": least})
    rules = {Rule.OPERANDS: bool(values) if operator.endswith(("Exists", "Exist")) else not values}
    body = block("requirement", "", arguments | {"min_values": least})
    return Case({"body": body}, {"pool.template.spec.requirements": [direct]}, rules)


def limits(draw):
    number = mostly(draw, ["1", "64", "1000", "1.5", ".25", "8.", "+3", "007"], ["-2", "9" * 19, "1,5", "0x10", ""])
    suffix = mostly(draw, list(POWERS), ["K", "GB", "gi", "i", "e", "e1.5"], 0.2)
    is_quantity = suffix in POWERS and number not in ("1,5", "0x10", "")
    drawn = {draw.choice(["cpu", "nvidia.com/gpu"]): number + suffix}
    rules = {Rule.RANGE: is_quantity and not 0 <= Decimal(number) * POWERS[suffix] < 2**63}
    return Case({"limits": drawn}, {"pool.limits": drawn}, rules)


def durations(draw):
    terms = [
        mostly(draw, ["1", "30", "090", "720"], ["1.5", "-1", "9" * 12], 0.15)
        + mostly(draw, "hms", ["d", "ms", "w", "H", ""], 0.2)
        for _ in range(draw.randint(1, 3))
    ]
    text = mostly(draw, ["".join(terms)], ["Never", "never", "Always"], 0.15)
    arguments, path = draw.choice(
        [
            ({"expire_after": text}, "pool.template.spec.expireAfter"),
            ({"termination_grace_period": text}, "pool.template.spec.terminationGracePeriod"),
            ({"body": block("disruption", "", {"consolidate_after": text})}, "pool.disruption.consolidateAfter"),
        ]
    )
    return Case(arguments, {path: text}, {Rule.RANGE: "9" * 12 in text})


def cron_values(text, first, last, names):
    """What one field selects, by the grammar of robfig/cron, which Karpenter uses. None if it cannot be read."""
    selected = set()
    for term in text.lower().split(","):
        if not (found := re.fullmatch(r"(?:[*?]|(\w+)(?:-(\w+))?)(?:/(\d+))?", term)):
            return None
        start, end, step = found.groups()
        ends = [first, last] if start is None else [start, end or (last if step else start)]
        low, high = (int(end) if str(end).isdigit() else names.get(end, -1) for end in ends)
        if not first <= low <= high <= last or step == "0":
            return None
        selected.update(range(low, high + 1, int(step or 1)))
    return selected


def ever_fires(schedule):
    words = schedule.split()
    if len(words) != len(CRON_FIELDS):
        return schedule in ("@daily", "@hourly", "@annually")
    fields = [cron_values(text, *bounds) for text, bounds in zip(words, CRON_FIELDS, strict=True)]
    if not all(fields):
        return False
    return words[4] not in "*?" or any(min(fields[2]) <= calendar.monthrange(2024, month)[1] for month in fields[3])


def cron_field(draw, first, last, names):
    low, high = sorted(draw.sample(range(first, last + 1), 2))
    good = ["*", "*", "?", str(low), f"{low}-{high}", f"{low},{high}", "*/5", f"{low}/2", *map(str.upper, names)]
    odd = [str(last + 1), f"{high}-{low}", "*/0", "L", "1#2", f"{low}-", "sat-sun"]
    return mostly(draw, good, odd, 0.1)


def schedules(draw):
    odd = ["@daily", "@hourly", "@annually", "@reboot", "@daily 9", "0 0 * *", "0 0 0 * * *", "0 0 31 4,6 *"]
    schedule = mostly(draw, [" ".join(cron_field(draw, *bounds) for bounds in CRON_FIELDS)], odd)
    return budget_case({"nodes": "0", "schedule": schedule, "duration": "1h"}, {Rule.CRON: not ever_fires(schedule)})


def budgets(draw):
    nodes = mostly(draw, ["0", "5", "1000", "0%", "35%", "100%"], ["101%", "-1", "2.5%", "05", "9" * 12, "all"])
    budget = {"nodes": nodes}
    if draw.random() < 0.6:
        budget["duration"] = draw.choice(["8h", "90m", "1h30m", "1h0m0s", "1d", "120s", "90s", "0m"])
    if ("duration" in budget) == (draw.random() < 0.85):
        budget["schedule"] = "@daily"
    if draw.random() < 0.4:
        budget["reasons"] = draw.sample(["Drifted", "Empty", "Underutilized", "empty", "Expired"], 2)
    return budget_case(budget, {Rule.BUDGET: nodes in ("05", "9" * 12) or budget.get("duration") == "0m"})


def budget_case(budget, rules):
    body = block("disruption", block("budget", "", budget), {})
    return Case({"body": body}, {"pool.disruption.budgets": [budget]}, rules)


def weights(draw):
    weight = draw.choice([-1, 0, 1, 1, draw.randint(2, 99), 100, 100, 101, 1.5, 2**31])
    return Case({"weight": weight}, {"pool.weight": weight}, {})


def pool_kubelet(draw):
    os = operating_system(draw)
    body, fields, rules = kubelet_setting(draw, os)
    return Case({"body": body, "os": os}, {"class.kubelet": fields}, rules)


def tags(draw):
    odd = ["", "k" * 129, "aws:a", "AWS:a", "kcluster/a", "kubernetes.io/cluster/a", "eks:eks-cluster-name"]
    odd += ["karpenter.sh/nodeclaim", "karpenter.k8s.aws/ec2nodeclass"]
    name = mostly(draw, ["Name", "cost centre", "é" * 128, "karpenter.sh/discovery", "a,b"], odd, 0.4)
    value = mostly(draw, ["", "a & b", "é" * 256], ["v" * 257, "a\nb"], 0.2)
    unfit = len(name) > 128 or name.lower().startswith("aws:") or len(value) > 256 or "\n" in value
    rules = {Rule.OWN_KEYS: name.startswith("kcluster/"), Rule.TAG: unfit}
    return Case({"tags": {name: value}}, {"class.tags": {name: value}}, rules)
