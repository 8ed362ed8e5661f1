"""How a group divides its instances between on-demand and spot."""

import math

from bed.aws.call import Json
from bed.aws.ec2.region import INSTANCE, Region


def share_of(settings: Json) -> tuple[int, int] | None:
    """The on-demand base, and the percentage above it. Only a mixed instances policy has them."""
    spread = settings.get("MixedInstancesPolicy", {}).get("InstancesDistribution")
    return (spread["OnDemandBaseCapacity"], spread["OnDemandPercentageAboveBaseCapacity"]) if spread else None


def next_is_spot(region: Region, settings: Json, entries: list[Json]) -> bool:
    on_demand = _on_demand(settings)
    return on_demand is not None and sum(not _is_spot(region, entry) for entry in entries) >= on_demand


def surplus(region: Region, settings: Json, entries: list[Json]) -> list[Json]:
    """The instances of each purchase option of which the group has more than its share."""
    if (on_demand := _on_demand(settings)) is None:
        return []
    spot = [entry for entry in entries if _is_spot(region, entry)]
    others = [entry for entry in entries if not _is_spot(region, entry)]
    shares = ((others, on_demand), (spot, settings["DesiredCapacity"] - on_demand))
    return [entry for held, share in shares if len(held) > share for entry in held]


def _on_demand(settings: Json) -> int | None:
    if not (share := share_of(settings)):
        return None
    (base, percent), size = share, int(settings["DesiredCapacity"])
    return min(base, size) + math.ceil(max(size - base, 0) * percent / 100)


def _is_spot(region: Region, entry: Json) -> bool:
    return bool(region.get(INSTANCE, entry["InstanceId"])["InstanceLifecycle"] == "spot")
