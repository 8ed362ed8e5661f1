"""Finds a run's objects of each kind, with the way to remove each. A name may narrow a search, but only tags select."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from botocore.exceptions import ClientError

from account.run import TAG, Json, Run
from account.waiting import code_of

# EKS, the VPC CNI and Karpenter put the cluster's name, which has the run's id in it, on what they make.
CLUSTER_TAGS = ("aws:eks:cluster-name", "eks:cluster-name", "eks:eks-cluster-name", "cluster.k8s.amazonaws.com/name")
# GuardDuty's and the CNI's. They name no cluster, and so count only in a VPC that is the run's.
GUEST_TAGS = {"GuardDutyManaged", "node.k8s.amazonaws.com/instance_id"}
ENDED = ("deleted", "terminated", "cancelled", "expired", "failed")


@dataclass(frozen=True)
class Leftover:
    kind: str
    name: str
    tags: dict[str, str]
    remove: Callable[[], object]

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


Finder = Callable[[Run], Iterator[Leftover]]


def is_the_runs(run: Run, tags: dict[str, str]) -> bool:
    if TAG in tags:
        return tags[TAG] == run.id
    return any(
        tags.get(f"kubernetes.io/cluster/{name}") == "owned" or name in map(tags.get, CLUSTER_TAGS)
        for name in run.cluster_names
    )


def _tags(given: Any) -> dict[str, str]:
    if isinstance(given, dict):
        return given
    return {one.get("Key") or one["TagKey"]: one.get("Value") or one.get("TagValue", "") for one in given or []}


def _own(
    run: Run, kind: str, name: str, tags: Any, remove: Callable[..., object], /, **request: Any
) -> Iterator[Leftover]:
    if is_the_runs(run, _tags(tags)):
        yield Leftover(kind, name, _tags(tags), partial(remove, **request))


def _unless_gone(call: Callable[..., Json], **request: Any) -> Json:
    """Nothing, for an object that has gone since it was listed, or has no tags."""
    try:
        return call(**request)
    except ClientError as error:
        if not any(word in code_of(error) for word in ("NotFound", "NoSuch", "NonExistent", "InvalidResourceId")):
            raise
    return {}


def eks_clusters(run: Run) -> Iterator[Leftover]:
    """Its access entries, add-ons and Pod Identity associations go with it."""
    eks = run.aws("eks")
    for name in run.cluster_names:
        tags = _unless_gone(eks.describe_cluster, name=name).get("cluster", {}).get("tags")
        yield from _own(run, "EKS cluster", name, tags, eks.delete_cluster, name=name)


def node_groups(run: Run) -> Iterator[Leftover]:
    eks = run.aws("eks")
    for cluster in eks_clusters(run):
        for name in run.listed("eks", "list_nodegroups", "nodegroups", clusterName=cluster.name):
            named = {"clusterName": cluster.name, "nodegroupName": name}
            tags = _unless_gone(eks.describe_nodegroup, **named).get("nodegroup", {}).get("tags")
            yield from _own(run, "node group", name, tags, eks.delete_nodegroup, **named)


def scaling_groups(run: Run) -> Iterator[Leftover]:
    remove = partial(run.aws("autoscaling").delete_auto_scaling_group, ForceDelete=True)
    for one in run.listed("autoscaling", "describe_auto_scaling_groups", "AutoScalingGroups"):
        name = one["AutoScalingGroupName"]
        yield from _own(run, "Auto Scaling group", name, one.get("Tags"), remove, AutoScalingGroupName=name)


def instances(run: Run) -> Iterator[Leftover]:
    remove = run.aws("ec2").terminate_instances
    for reservation in run.listed("ec2", "describe_instances", "Reservations"):
        for one in reservation["Instances"]:
            if one["State"]["Name"] not in ENDED:
                yield from _own(
                    run, "instance", one["InstanceId"], one.get("Tags"), remove, InstanceIds=[one["InstanceId"]]
                )


def _vpcs(run: Run) -> set[str]:
    filters = [{"Name": f"tag:{TAG}", "Values": [run.id]}]
    return {one["VpcId"] for one in run.listed("ec2", "describe_vpcs", "Vpcs", Filters=filters)}


def _balancing_tags(client: Any, **request: Any) -> Any:
    return _unless_gone(client.describe_tags, **request).get("TagDescriptions", [{}])[0].get("Tags")


def balancers(run: Run) -> Iterator[Leftover]:
    new, classic, vpcs = run.aws("elbv2"), run.aws("elb"), _vpcs(run)
    for one in run.listed("elbv2", "describe_load_balancers", "LoadBalancers"):
        if one["VpcId"] in vpcs:
            name, arn = one["LoadBalancerName"], one["LoadBalancerArn"]
            tags = _balancing_tags(new, ResourceArns=[arn])
            yield from _own(run, "load balancer", name, tags, new.delete_load_balancer, LoadBalancerArn=arn)
    for one in run.listed("elb", "describe_load_balancers", "LoadBalancerDescriptions"):
        if one.get("VPCId") in vpcs:
            name = one["LoadBalancerName"]
            tags = _balancing_tags(classic, LoadBalancerNames=[name])
            yield from _own(run, "load balancer", name, tags, classic.delete_load_balancer, LoadBalancerName=name)


def target_groups(run: Run) -> Iterator[Leftover]:
    """One can outlast its VPC."""
    elb = run.aws("elbv2")
    for one in run.listed("elbv2", "describe_target_groups", "TargetGroups"):
        if not one.get("LoadBalancerArns") or one.get("VpcId") in _vpcs(run):
            name, arn = one["TargetGroupName"], one["TargetGroupArn"]
            tags = _balancing_tags(elb, ResourceArns=[arn])
            yield from _own(run, "target group", name, tags, elb.delete_target_group, TargetGroupArn=arn)


# In the order of their removal: the kind as boto3 spells it, and the key of its id.
EC2_KINDS = {
    "launch_template": "LaunchTemplateId",
    "capacity_reservation": "CapacityReservationId",
    "placement_group": "GroupName",
    "volume": "VolumeId",
    "nat_gateway": "NatGatewayId",
    "vpc_endpoint": "VpcEndpointId",
    "network_interface": "NetworkInterfaceId",
    "address": "AllocationId",
    "internet_gateway": "InternetGatewayId",
    "subnet": "SubnetId",
    "route_table": "RouteTableId",
    "security_group": "GroupId",
    "vpc": "VpcId",
}


def in_ec2(run: Run) -> Iterator[Leftover]:
    vpcs = _vpcs(run)
    for kind, id_key in EC2_KINDS.items():
        plural = kind + ("es" if kind == "address" else "s")
        for one in run.listed("ec2", f"describe_{plural}", plural.title().replace("_", "")):
            tags = _tags(one.get("Tags") or one.get("TagSet"))
            is_guest = one.get("VpcId") in vpcs and TAG not in tags and GUEST_TAGS & tags.keys()
            # These go with their VPC, or with the service that made them.
            follows = one.get("GroupName") == "default" or (one.get("RequesterManaged") and kind == "network_interface")
            if (is_guest or is_the_runs(run, tags)) and not follows and one.get("State", "").lower() not in ENDED:
                yield Leftover(kind.replace("_", " "), one[id_key], tags, partial(_remove_from_ec2, run, kind, one))


def _remove_from_ec2(run: Run, kind: str, one: Json) -> None:
    ec2, named = run.aws("ec2"), {EC2_KINDS[kind]: one[EC2_KINDS[kind]]}
    if kind == "internet_gateway":
        for attachment in one.get("Attachments", []):
            ec2.detach_internet_gateway(**named, VpcId=attachment["VpcId"])
    elif kind == "security_group":
        # Groups that name each other hold each other.
        for key, revoke in (
            ("IpPermissions", ec2.revoke_security_group_ingress),
            ("IpPermissionsEgress", ec2.revoke_security_group_egress),
        ):
            if rules := [rule for rule in one.get(key, []) if rule.get("UserIdGroupPairs")]:
                revoke(**named, IpPermissions=rules)
    elif kind == "vpc_endpoint":
        named = {"VpcEndpointIds": [one["VpcEndpointId"]]}
    irregular = {
        "capacity_reservation": "cancel_capacity_reservation",
        "address": "release_address",
        "vpc_endpoint": "delete_vpc_endpoints",
    }
    getattr(ec2, irregular.get(kind, f"delete_{kind}"))(**named)


def messaging(run: Run) -> Iterator[Leftover]:
    events, sqs = run.aws("events"), run.aws("sqs")

    def remove_rule(name: str) -> None:
        if ids := [one["Id"] for one in run.listed("events", "list_targets_by_rule", "Targets", Rule=name)]:
            events.remove_targets(Rule=name, Ids=ids)
        events.delete_rule(Name=name)

    for rule in run.listed("events", "list_rules", "Rules", NamePrefix=run.id):
        tags = _unless_gone(events.list_tags_for_resource, ResourceARN=rule["Arn"]).get("Tags")
        yield from _own(run, "event rule", rule["Name"], tags, partial(remove_rule, rule["Name"]))
    for url in run.listed("sqs", "list_queues", "QueueUrls", QueueNamePrefix=run.id):
        tags = _unless_gone(sqs.list_queue_tags, QueueUrl=url).get("Tags")
        yield from _own(run, "queue", url.rpartition("/")[2], tags, sqs.delete_queue, QueueUrl=url)


def stores(run: Run) -> Iterator[Leftover]:
    ssm, secrets, s3, kms = map(run.aws, ("ssm", "secretsmanager", "s3", "kms"))
    filters = [{"Key": "Name", "Option": "BeginsWith", "Values": [f"/kcluster/{run.id}"]}]
    for name in [
        one["Name"] for one in run.listed("ssm", "describe_parameters", "Parameters", ParameterFilters=filters)
    ]:
        tags = _unless_gone(ssm.list_tags_for_resource, ResourceType="Parameter", ResourceId=name).get("TagList")
        yield from _own(run, "parameter", name, tags, ssm.delete_parameter, Name=name)
    # One that is scheduled for deletion is not listed, and costs nothing.
    for one in run.listed("secretsmanager", "list_secrets", "SecretList"):
        request = {"SecretId": one["ARN"], "ForceDeleteWithoutRecovery": True}
        yield from _own(run, "secret", one["Name"], one.get("Tags"), secrets.delete_secret, **request)
    for name in [one["Name"] for one in run.listed("s3", "list_buckets", "Buckets", Prefix=f"kcluster-{run.id}")]:
        tags = _unless_gone(s3.get_bucket_tagging, Bucket=name).get("TagSet")
        yield from _own(run, "bucket", name, tags, partial(_remove_bucket, run, name))
    for key in [one["KeyId"] for one in run.listed("kms", "list_keys", "Keys")]:
        try:
            found = kms.describe_key(KeyId=key)["KeyMetadata"]
        except ClientError as error:
            # The run's own has the default policy, so this is another's.
            if code_of(error) == "AccessDeniedException":
                continue
            raise
        if found.get("Description") == run.id and found["KeyState"] != "PendingDeletion":
            tags = run.listed("kms", "list_resource_tags", "Tags", KeyId=key)
            yield from _own(run, "KMS key", key, tags, kms.schedule_key_deletion, KeyId=key, PendingWindowInDays=7)


def _remove_bucket(run: Run, name: str) -> None:
    s3 = run.aws("s3")
    # It admits only the cluster's members and administrators.
    s3.delete_bucket_policy(Bucket=name)
    for key in ("Versions", "DeleteMarkers"):
        for one in run.listed("s3", "list_object_versions", key, Bucket=name):
            s3.delete_object(Bucket=name, Key=one["Key"], VersionId=one["VersionId"])
    s3.delete_bucket(Bucket=name)


def in_iam(run: Run) -> Iterator[Leftover]:
    iam = run.aws("iam")

    def named(operation: str, key: str, **request: Any) -> list[Json]:
        return [one for one in run.listed("iam", operation, key, **request) if run.id in one["Arn"]]

    def tags(call: Callable[..., Json], **request: str) -> Any:
        return _unless_gone(call, **request).get("Tags")

    for one in named("list_roles", "Roles"):
        name = one["RoleName"]
        yield from _own(run, "role", name, tags(iam.list_role_tags, RoleName=name), partial(_remove_role, run, name))
    for one in named("list_instance_profiles", "InstanceProfiles"):
        request = {"InstanceProfileName": (name := one["InstanceProfileName"])}
        held = _unless_gone(iam.get_instance_profile, **request).get("InstanceProfile", {}).get("Tags")
        yield from _own(run, "instance profile", name, held, iam.delete_instance_profile, **request)
    for one in named("list_policies", "Policies", Scope="Local"):
        held = tags(iam.list_policy_tags, PolicyArn=one["Arn"])
        yield from _own(run, "policy", one["PolicyName"], held, partial(_remove_policy, run, one["Arn"]))
    for one in named("list_open_id_connect_providers", "OpenIDConnectProviderList"):
        request = {"OpenIDConnectProviderArn": one["Arn"]}
        held = tags(iam.list_open_id_connect_provider_tags, **request)
        name = one["Arn"].partition("/")[2]
        yield from _own(run, "OIDC provider", name, held, iam.delete_open_id_connect_provider, **request)


def _remove_role(run: Run, name: str) -> None:
    iam = run.aws("iam")
    for one in run.listed("iam", "list_instance_profiles_for_role", "InstanceProfiles", RoleName=name):
        iam.remove_role_from_instance_profile(InstanceProfileName=one["InstanceProfileName"], RoleName=name)
    for one in run.listed("iam", "list_attached_role_policies", "AttachedPolicies", RoleName=name):
        iam.detach_role_policy(RoleName=name, PolicyArn=one["PolicyArn"])
    for policy in run.listed("iam", "list_role_policies", "PolicyNames", RoleName=name):
        iam.delete_role_policy(RoleName=name, PolicyName=policy)
    iam.delete_role(RoleName=name)


def _remove_policy(run: Run, arn: str) -> None:
    iam = run.aws("iam")
    for one in run.listed("iam", "list_policy_versions", "Versions", PolicyArn=arn):
        if not one["IsDefaultVersion"]:
            iam.delete_policy_version(PolicyArn=arn, VersionId=one["VersionId"])
    iam.delete_policy(PolicyArn=arn)
