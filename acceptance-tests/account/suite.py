"""The steps, in order. Each apply in them is followed by a plan that must be empty."""

import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass

from account import answers, eks, lifecycle, pods, self_managed, trials, warm_pools
from account.cluster import Cluster
from account.options import EKS, Options
from account.report import FAILED, NOT_REACHED, PASSED, Outcome, Report, say
from account.waiting import Failure


@dataclass(frozen=True)
class Step:
    title: str
    take: Callable[[Cluster], None]
    # If it fails, only the destroy and the sweep follow.
    is_essential: bool = False


DESTROY = Step("Destroy leaves nothing", lifecycle.destroy)
SWEEP = Step("The sweeper removes the rest", lifecycle.sweep)


def steps(options: Options, kind: str) -> list[Step]:
    role = Step("A role gets the published policies", lifecycle.make_role, True)
    pool = Step("A pool gets a node", lifecycle.add_pool)
    working = [
        Step("A warm pool fills, and has no Node", warm_pools.fill),
        Step("A scale-out takes the warm instance", warm_pools.scale_out),
        Step("A pod on each node resolves a name, and its log can be read", pods.run_on_each_node),
        *[Step("The GPU is allocatable, and a pod runs nvidia-smi", pods.use_the_gpu)] * options.gpu,
        *[Step("With time slices, two pods have the GPU at once", pods.share_the_gpu)] * options.gpu,
        Step("`health` and the preflight checks find nothing", lifecycle.be_healthy),
        Step("The policies do not reach another cluster", answers.deny_other_clusters),
    ]
    changing = [
        Step("A roll replaces the nodes", lifecycle.roll),
        Step("The termination handler drains a node", pods.drain_a_terminated_node),
    ]
    importing = Step("Import changes nothing", lifecycle.import_all)
    if kind != EKS:
        return [
            role,
            Step("A cluster of three members is built", self_managed.build, True),
            Step("Ubuntu and spot arm64 groups join", lifecycle.add_groups, True),
            pool,
            Step("The EBS driver makes and deletes a volume", pods.write_to_a_volume),
            Step("The cloud controller manager makes a load balancer", pods.get_a_load_balancer),
            *changing,
            Step("A change replaces members whose interfaces are in use", self_managed.change_the_members),
            Step("A terminated member returns", self_managed.lose_a_member),
            *working,
            Step("Two members go, and a subnet leaves the load balancer", self_managed.shrink),
            Step("The policies allow an OIDC provider", answers.allow_an_oidc_provider),
            importing,
        ]
    block = Step("Auto Scaling takes a scheduled capacity block", trials.name_a_scheduled_block)
    return [
        role,
        Step("A VPC is made", eks.make_network, True),
        Step("An EKS cluster is made", eks.make_cluster, True),
        Step("The provider attaches to it", eks.attach, True),
        Step("AL2023, Bottlerocket, spot arm64 and managed groups join", lifecycle.add_groups, True),
        Step("Karpenter's chart installs with the provider's values", eks.install_karpenter),
        pool,
        *working,
        Step("The vCPU quotas have the expected codes", answers.name_the_quotas),
        Step("EC2 answers dry runs by the caller's rights", answers.answer_dry_runs),
        Step("A user's suspension has the expected reason", answers.mark_a_users_suspension),
        Step("Too many addresses are refused in the expected words", answers.refuse_too_many_addresses),
        Step("The plan warns of a missing route and of a key's policy", trials.launch_against_advice),
        *changing,
        Step("KMS refuses the key that the plan warned of", trials.fail_for_the_key),
        Step("No node joins from the subnet that the plan warned of", trials.stay_out_without_a_route),
        Step("A group of several types uses a reservation", trials.reserve_with_several_types),
        Step("A group's reservation can be cleared", trials.clear_the_reservation),
        *[block] * bool(options.capacity_block),
        importing,
    ]


def _take(step: Step, c: Cluster, report: Report) -> bool:
    say(f"{c.kind}: {step.title}")
    began, result, complaint = time.monotonic(), FAILED, "Interrupted."
    c.notes.clear()
    try:
        step.take(c)
        result, complaint = PASSED, ""
    except Failure as failure:
        complaint = str(failure)
    except Exception:
        complaint = traceback.format_exc(limit=3)
    finally:
        detail = "\n".join(dict.fromkeys([complaint, *c.notes])).strip()
        report.add(Outcome(c.kind, step.title, result, time.monotonic() - began, detail))
    return result == PASSED


def test(c: Cluster, report: Report) -> None:
    """Ctrl-C goes straight to the sweep."""
    try:
        goes_on = True
        for step in steps(c.run.options, c.kind):
            if goes_on:
                goes_on = _take(step, c, report) or not step.is_essential
            else:
                report.outcomes.append(Outcome(c.kind, step.title, NOT_REACHED))
        if c.main.state():
            _take(DESTROY, c, report)
    finally:
        _take(SWEEP, c, report)
