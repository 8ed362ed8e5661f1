"""The referee, on records that are made up."""

import base64
from collections import Counter
from dataclasses import replace

import pytest

from contract import promises
from contract.configuration import SECRET, Resource
from contract.promises import Plan, Promise
from contract.record import Boot, Departure, Loss, Record, Standing
from contract.referee import judge, judge_rest

ROLLED, RECLAIMED = Loss("i-1", "web", "request"), Loss("i-1", "web", "spot", is_worlds=True)
DELETED, SCALED_IN = replace(ROLLED, cause="delete"), replace(ROLLED, cause="scale-in")
OLD, NEW = "ami-" + "0" * 17, "ami-" + "1" * 17


def broken(record, deletes_protected_cluster=False, **promised):
    plan = Plan(deletes_protected_cluster=deletes_protected_cluster)
    plan.promises["web"] = Promise(**promised)
    return {number for number, _ in judge(record, plan, {"web": {OLD}})}


def pod(fate, loss=None, **facts):
    return Record(departures=[Departure("p", "web", fate, loss, **facts)])


SHRUNK = Record([ROLLED], unforeseen=Counter(web=1), resized=Counter(web=-1), lowest={"web": 2})


@pytest.mark.parametrize(
    ("invariant", "record", "too_little", "enough"),
    [
        (1, Record([ROLLED, ROLLED]), {"nodes": 1}, {"nodes": 2}),
        (1, Record([ROLLED] * 3, unforeseen=Counter(web=1)), {"nodes": 1}, {"nodes": 2}),
        (1, SHRUNK, {"floor": 3}, {"floor": 2}),
        (1, Record([DELETED]), {"deletes": True, "deletes_protected_cluster": True}, {"deletes": True}),
        (1, Record(boots=[Boot("i-1", "web", NEW)]), {}, {"any_image": True}),
        (2, pod("deleted"), {"nodes": 1, "kills": True}, {"deletes_pods": True}),
        (2, pod("killed", DELETED, was_held=True), {"deletes": True}, {"deletes": True, "kills": True}),
        (2, pod("killed", DELETED), {"deletes": True, "kills": True}, {"deletes": True, "rolls": False}),
        (2, pod("killed", SCALED_IN), {"kills": True}, {"no_drain": True}),
        (2, pod("evicted", ROLLED, is_bare=True), {"nodes": 1}, {"loses_pods": True}),
        (2, Record([replace(ROLLED, torn_after=5)]), {"nodes": 1, "drain_timeout": 7}, {"nodes": 1}),
    ],
)
def test_it_takes_the_plans_word_and_no_less(invariant, record, too_little, enough):
    assert (broken(record, **too_little), broken(record, **enough)) == ({invariant}, set())


@pytest.mark.parametrize(
    ("invariant", "bad", "good"),
    [
        (2, pod("killed", RECLAIMED), pod("killed", RECLAIMED, was_held=True)),
        (2, pod("killed", ROLLED, was_held=True), pod("evicted", ROLLED)),
        (4, Record([ROLLED] * 5, sizes=Counter(web=2)), Record([RECLAIMED] * 5, sizes=Counter(web=2))),
        (4, Record(has_ended=False), Record()),
        (5, Record(outputs={"plan": f"login {SECRET}"}), Record(outputs={"plan": "(sensitive value)"})),
        (5, Record(outputs={"log": base64.b64encode(f"x{SECRET}\n".encode()).decode()}), Record()),
    ],
)
def test_no_plan_excuses_these(invariant, bad, good):
    assert (broken(bad, nodes=9, kills=True), broken(good, nodes=9, kills=True)) == ({invariant}, set())


@pytest.mark.parametrize("standing", [Standing(2, 3, 2, ["i-1 is cordoned"]), Standing(2, 4, 2), Standing(3, 3, 2)])
def test_what_is_left_over_must_show_in_the_plan(standing):
    empty = Plan(unchanged={"web": {"max_size": 3}})
    assert [number for number, _ in judge_rest(empty, {"web": standing})] == [3]
    assert judge_rest(empty, {"web": Standing(2, 3, 2)}) == judge_rest(Plan(), {"web": standing}) == []


@pytest.mark.parametrize(
    ("said", "nodes"),
    [
        ({"Nodes will be replaced": "2 of the 5 nodes of web will be drained and replaced"}, 2),
        ({"Nodes of web will be replaced": "Up to 3 nodes", "Nodes of web will be removed": "1 node"}, 4),
        ({"Auto Scaling will replace nodes of web": "Up to 2 nodes"}, 2),
        ({"The change reaches only new instances of web": "3 nodes", "Pods on web will be evicted": "3 nodes"}, 0),
    ],
)
def test_only_warnings_that_nodes_will_go_are_counted(said, nodes):
    address, held = "kinstance_group.web", {"name": "web", "min_size": 1, "desired_size": None, "max_size": 5}
    change = {"actions": ["update"], "before": held, "after": held | {"image_id": NEW}, "after_unknown": {}}
    shown = {"resource_changes": [{"address": address, "type": "kinstance_group", "name": "web", "change": change}]}
    warnings = [{"address": address, "summary": summary, "detail": detail} for summary, detail in said.items()]
    promise = promises.read(shown, warnings, {"web": Resource("web", "al2023", {})}, lambda _: {OLD}).promises["web"]
    assert (promise.nodes, promise.images) == (nodes, {NEW})
