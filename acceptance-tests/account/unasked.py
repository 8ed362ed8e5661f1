"""The questions that only a real account can answer, and that a run leaves open."""

from account.options import EKS, KINDS, SELF_MANAGED
from account.run import Run

ALWAYS = {
    "What counts against each vCPU quota": "It takes filling a quota, which is dear and stops others' launches",
    "How Allowed AMIs hides an image": "The setting is the whole region's, and would stop others' launches",
    "What a shared VPC shows to its participants": "It needs a second account in an organization",
    "Whether preflight judges every security group and network ACL rightly": "A run builds one working VPC and "
    "one subnet without a route",
    "Auto Scaling's words for a suspension of its own": "It comes after a day of failed launches",
    "Whether a kubelet holds back the pools' EFA plugin until the node has an adapter": "No EFA node is launched, "
    "since those cost several times the rest of the run",
    "Whether MIG works": "It needs an A100 or a later GPU, which costs several times the rest of the run",
    "Whether a group moves from one capacity block to the next": "It needs two blocks, paid in advance, and days",
    "Whether the policies allow anything else that they should not": "A run can try only some calls",
    "Whether destroy removes what GuardDuty puts in a VPC": "Only in an account that has Runtime Monitoring on, "
    "which a run does not change",
}


def unasked(run: Run) -> dict[str, str]:
    options, found = run.options, dict(ALWAYS)
    for kind in KINDS:
        if kind not in options.kinds:
            found[f"All that is asked of the {kind} cluster"] = "Left out by `--only`"
    if not options.gpu:
        found["Whether a GPU node works"] = "It needs `--gpu`, and quota for G instances"
    if EKS in options.kinds and not options.capacity_block:
        question = "Whether Auto Scaling takes a capacity block that is still scheduled"
        found[question] = "A block is paid for in advance. Name one of yours with `--capacity-block`"
    if SELF_MANAGED in options.kinds:
        if options.cni != "aws-vpc":
            found["Whether a member's successor copes with the VPC CNI's addresses"] = "It needs `--cni aws-vpc`"
        else:
            found["Whether Cilium works"] = "Left out by `--cni aws-vpc`"
        for partition, name in (("aws-us-gov", "GovCloud"), ("aws-cn", "China")):
            if run.partition != partition:
                question = f"Whether a subnet can be removed from a network load balancer in {name}"
                found[question] = "It needs a run in one of those regions"
    return found
