"""The five invariants. Each function yields, in words, the ways in which one step broke one of them."""

import base64
from collections import Counter

from contract.configuration import SECRET
from contract.promises import Plan


def judge(record, plan, images):
    """`plan` is the one that was applied in this step, if any. `images` are those that each group may boot."""
    plan = plan or Plan()
    found = {
        1: [*_nodes(record, plan), *_images(record, plan, images)],
        2: [*_pods(record, plan), *_volumes(record, plan)],
        4: _bounded(record),
        5: _secrets(record),
    }
    return [(number, words) for number, breaches in found.items() for words in breaches]


def judge_rest(plan, standings):
    """For a fresh plan. It holds of each group that the plan leaves alone, whatever it does to the others."""
    return [
        (3, f"the plan has no change for {name}, but {words}")
        for name, attributes in plan.unchanged.items()
        if name in standings
        for words in _leftovers(standings[name], attributes)
    ]


def _nodes(record, plan):
    lost = Counter(loss.group for loss in record.losses if loss.was_node and not loss.is_worlds)
    for name, count in lost.items():
        promise, unforeseen = plan.promises[name], record.unforeseen[name]
        if plan.deletes_protected_cluster:
            yield f"{count} nodes of {name} went, though the cluster is protected"
        if promise.deletes:
            continue
        if count > promise.nodes + unforeseen:
            yield f"{count} nodes of {name} went; the plan said {promise.nodes}, and the world has added {unforeseen}"
        # What the world has added may be replaced, but is taken away only for a size that the plan shows.
        elif min(count, -record.resized[name]) > promise.nodes and record.lowest[name] < (promise.floor or 0):
            yield f"{name} was brought down to {record.lowest[name]}; the plan said {promise.nodes} nodes would go"


def _images(record, plan, images):
    for boot in record.boots:
        if boot.image not in images.get(boot.group, ()) and not plan.promises[boot.group].any_image:
            yield f"{boot.what} of {boot.group} has the image {boot.image}, which no plan showed"


def _pods(record, plan):
    for gone in record.departures:
        promise, loss = plan.promises[gone.group], gone.loss
        if gone.fate == "deleted" and not promise.deletes_pods:
            yield f"the pod {gone.pod} on {gone.group} was deleted, not evicted"
        elif gone.fate == "killed" and not _may_be_killed(gone, promise, record):
            budget = "its budget held it" if gone.was_held else "it could have been evicted"
            ender = "the world" if loss.is_worlds else "the apply"
            yield f"the pod {gone.pod} on {gone.group} was killed by {ender} ({loss.cause}); {budget}"
        elif gone.fate == "evicted" and gone.is_bare and not _may_be_lost(gone, promise, record):
            yield f"the pod {gone.pod} on {gone.group} has no controller, and was evicted with no warning"


def _may_be_lost(gone, promise, record):
    is_drained = gone.loss and not gone.loss.is_worlds and gone.loss.cause == "request"
    # Once the world has added nodes, others may go than the plan could foresee.
    return not is_drained or promise.loses_pods or promise.deletes or record.unforeseen[gone.group]


def _may_be_killed(gone, promise, record):
    loss = gone.loss
    if loss.is_worlds:
        return gone.was_held or not record.has_handler
    if loss.cause == "delete":
        is_announced = promise.kills or (loss.is_unforeseen and gone.group in record.undrained)
        return not promise.rolls or (is_announced and (gone.was_held or gone.group in record.undrained))
    if loss.cause in ("scale-in", "share", "lifetime"):
        # Auto Scaling ends these, and so it is the termination handler that drains them.
        is_announced = promise.kills or not promise.rolls or loss.is_unforeseen
        return promise.no_drain or (is_announced and (gone.was_held or not record.has_handler))
    return False


def _volumes(record, plan):
    for loss in record.losses:
        if loss.cause == "request" and not loss.is_worlds and loss.torn_after is not None:
            promise = plan.promises[loss.group]
            if loss.torn_after < promise.drain_timeout and not promise.deletes:
                yield f"{loss.instance} of {loss.group} ended with a volume attached, before drain_timeout was up"


def _leftovers(standing, attributes):
    yield from standing.marks
    if standing.max_size != attributes["max_size"]:
        yield f"its most size is {standing.max_size}, not {attributes['max_size']}"
    if standing.size > standing.most_asked:
        yield f"it has {standing.size} instances, and nobody asked for more than {standing.most_asked}"


def most_terminations(record, name):
    """Each instance once, and as many again for those that are launched before the apply can know better."""
    return 2 * (record.sizes[name] + record.unforeseen[name])


def _bounded(record):
    if not record.has_ended:
        yield "the apply did not end"
    for name, count in Counter(loss.group for loss in record.losses if not loss.is_worlds).items():
        if name in record.sizes and count > most_terminations(record, name):
            yield f"{count} instances of {name} were terminated, which had {record.sizes[name]}"


def _secrets(record):
    # User data travels in base64, where a text has one of three spellings.
    spellings = [SECRET, *(base64.b64encode(SECRET[skip:].encode()).decode()[:-4] for skip in range(3))]
    for source, text in record.outputs.items():
        if line := next((line for line in text.splitlines() if any(one in line for one in spellings)), None):
            at = max(line.find(one) for one in spellings)
            yield f"{source} printed the sensitive value: {line[max(at - 200, 0) : at + 40].strip()}"
