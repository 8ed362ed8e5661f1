"""What a run makes, and about what that costs."""

from account.options import EKS, SELF_MANAGED, Options

PLAIN, WITH_DISK, ARM, GPU = "t3.medium", "m5d.large", "t4g.medium", "g4dn.xlarge"
MEMBER, OTHER_ARM, OTHER_PLAIN = "m6i.large", "m6g.large", "t3.large"
MEMBERS = 3
# US dollars an hour, on demand in us-east-1, rounded up.
HOURLY = {PLAIN: 0.05, WITH_DISK: 0.12, ARM: 0.04, GPU: 0.53, MEMBER: 0.10}
ROOT_VOLUME, NAT, BALANCER, EKS_CLUSTER = 0.01, 0.05, 0.03, 0.60
# For each instance's downloads through the NAT gateway.
DOWNLOADS = 0.15
HOURS = 1.5


def _rows(options: Options, kind: str) -> list[tuple[str, float]]:
    def instances(what: str, instance_type: str, count: int = 1) -> tuple[str, float]:
        each = (HOURLY[instance_type] + ROOT_VOLUME) * HOURS + DOWNLOADS
        return f"{count} {instance_type}: {what}", count * each

    rows = [("a VPC with a NAT gateway", NAT * HOURS)]
    if kind == EKS:
        rows += [
            ("an EKS cluster, at the price of extended support", EKS_CLUSTER * HOURS),
            instances("an AL2023 group, a managed group and a pool", PLAIN, 3),
            instances("a Bottlerocket group, in a placement group", WITH_DISK),
            instances("two groups and their warm pools", PLAIN, 4),
            instances("a capacity reservation, and launches that must fail", PLAIN, 3),
            ("a KMS key, which is scheduled for deletion", 0.01),
        ]
    else:
        rows += [
            ("two network load balancers and a classic one", 3 * BALANCER * HOURS),
            instances("the control plane", MEMBER, MEMBERS),
            instances("an Ubuntu group", WITH_DISK),
            instances("a pool, and a group with its warm pool", PLAIN, 3),
            ("etcd's volumes, a PersistentVolume, a secret, a backup bucket and an OIDC provider", 0.05),
        ]
    rows += [instances("a spot group", ARM), *([instances("a GPU group", GPU)] if options.gpu else [])]
    replaced = 3 + options.gpu + (MEMBERS + 1) * (kind == SELF_MANAGED)
    return [*rows, ("instances that replace others", replaced * DOWNLOADS), ("IAM roles, a queue and event rules", 0)]


def estimate(options: Options) -> str:
    lines, total = [], 0.0
    for kind in options.kinds:
        lines.append(f"For the {kind} cluster, for up to {HOURS} hours, a run makes:")
        for what, dollars in _rows(options, kind):
            lines.append(f"  ${dollars:5.2f}  {what}")
            total += dollars
    return "\n".join([*lines, f"That is about ${total:.0f} at the prices of us-east-1. Other regions cost more."])
