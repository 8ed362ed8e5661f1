"""What the bed saw in one step."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Loss:
    """An instance has ended."""

    instance: str
    group: str
    # As in `scaler.endings`; or "karpenter"; or "ec2" if Auto Scaling had no part in it.
    cause: str
    is_worlds: bool = False
    # False if it never joined.
    was_node: bool = True
    # The world had it launched after the plan was made.
    is_unforeseen: bool = False
    # Set if a volume of a pod that was evicted was still attached: how long the drain had been going on.
    torn_after: float | None = None


@dataclass
class Departure:
    pod: str
    group: str
    # As in `workloads.fates`.
    fate: str
    # Of its instance, if that has ended.
    loss: Loss | None = None
    # To the last, its budget had no room, or it was stopping.
    was_held: bool = False
    # It has no controller, and was there when the plan was made.
    is_bare: bool = False


@dataclass
class Boot:
    """Of an instance, or what the next instance would boot."""

    what: str
    group: str
    image: str


@dataclass
class Record:
    losses: list = field(default_factory=list)
    departures: list = field(default_factory=list)
    boots: list = field(default_factory=list)
    # By what printed it.
    outputs: dict = field(default_factory=dict)
    # False while the cluster itself is being made or deleted, and with it the termination handler.
    has_handler: bool = True

    # The rest is of an apply, and by the name of each group.
    # The desired capacity when it began.
    sizes: Counter = field(default_factory=Counter)
    # How many instances the world has had launched since the plan was made.
    unforeseen: Counter = field(default_factory=Counter)
    # By how much the provider has moved the desired capacity in all, and the least that it lowered it to.
    resized: Counter = field(default_factory=Counter)
    lowest: dict = field(default_factory=dict)
    # The groups of which the apply warned that they were not drained.
    undrained: set = field(default_factory=set)
    has_ended: bool = True


@dataclass
class Standing:
    """How a group stands."""

    size: int
    max_size: int
    # The largest size that anyone has asked for since it was last at rest.
    most_asked: int
    # What is left of a drain or a roll, in words.
    marks: list = field(default_factory=list)
