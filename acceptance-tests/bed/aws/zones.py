"""Availability zones, and the instance types that each offers."""

from functools import cache

from moto.ec2.models.instance_types import INSTANCE_TYPES

from bed.aws.call import Call, Json, Lasting, filtered, page, require

# Every other region has a, b and c.
LETTERS = {
    "ap-northeast-1": "acd",
    "ca-central-1": "abd",
    "cn-north-1": "abd",
    "us-east-1": "abcdef",
    "us-west-1": "ac",
    "us-west-2": "abcd",
}


def zones(region: str) -> dict[str, str]:
    """Each zone's id, by name."""
    *words, number = region.split("-")
    code = words[0] + "".join(word[0] for word in words[1:]) + number
    return {region + letter: f"{code}-az{index}" for index, letter in enumerate(LETTERS.get(region, "abc"), 1)}


def describe(call: Call) -> Json:
    known, asked = zones(call.region), call.params.get("ZoneNames", [])
    require(set(asked) <= known.keys(), "InvalidParameterValue", f"Invalid availability zone: {asked}")
    shared = {"State": "available", "OptInStatus": "opt-in-not-required", "ZoneType": "availability-zone"}
    found = [{"ZoneName": name, "ZoneId": known[name], "RegionName": call.region} | shared for name in asked or known]
    filters = {"zone-name": "ZoneName", "state": "State", "opt-in-status": "OptInStatus", "zone-type": "ZoneType"}
    return {"AvailabilityZones": filtered(call, found, filters)}


def describe_offerings(call: Call, withdrawn: set[tuple[str, str]]) -> Json:
    kind = call.params.get("LocationType", "region")
    found = _offered(call.region, kind, frozenset(withdrawn))
    found = filtered(call, found, {"instance-type": "InstanceType", "location": "Location"})
    answer = page(call, "Offerings", [(entry["InstanceType"], entry["Location"]) for entry in found], 1000)
    return _offerings(tuple(answer["Offerings"]), kind, answer["NextToken"])


@cache
def _offered(region: str, kind: str, withdrawn: frozenset[tuple[str, str]]) -> list[Json]:
    offered = {
        (name, {"availability-zone": zone, "availability-zone-id": zone_id}.get(kind, region))
        for zone, zone_id in zones(region).items()
        for name in INSTANCE_TYPES
        if (name, zone) not in withdrawn
    }
    return [{"InstanceType": name, "Location": place} for name, place in sorted(offered)]


@cache
def _offerings(offered: tuple[tuple[str, str], ...], kind: str, token: str | None) -> Lasting:
    found = [{"InstanceType": name, "LocationType": kind, "Location": place} for name, place in offered]
    return Lasting(InstanceTypeOfferings=found, NextToken=token)
