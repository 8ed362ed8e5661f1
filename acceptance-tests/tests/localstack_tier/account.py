"""An account of which the tests know only the endpoint, and which may hold other things."""

import secrets
from functools import cache

import boto3

from bed.aws import inventory
from bed.aws.call import tag_dict
from bed.aws.cloud import BED_KEY, CLIENT_CONFIG, SECRET
from bed.workspace import Workspace, environment
from scenario import Scenario, block, other_warnings

# LocalStack turns GovCloud's and China's regions into us-east-1.
REGION = "us-east-2"
EC2_KINDS = {
    "describe_addresses": ("Addresses", "AllocationId"),
    "describe_internet_gateways": ("InternetGateways", "InternetGatewayId"),
    "describe_nat_gateways": ("NatGateways", "NatGatewayId"),
    "describe_network_interfaces": ("NetworkInterfaces", "NetworkInterfaceId"),
    "describe_route_tables": ("RouteTables", "RouteTableId"),
    "describe_security_groups": ("SecurityGroups", "GroupId"),
    "describe_subnets": ("Subnets", "SubnetId"),
    "describe_volumes": ("Volumes", "VolumeId"),
    "describe_vpcs": ("Vpcs", "VpcId"),
}


@cache
def client(endpoint, service):
    return boto3.Session(BED_KEY, SECRET).client(service, REGION, endpoint_url=endpoint, config=CLIENT_CONFIG)


class Account(Scenario):
    """It has no bed, so only those of a scenario's methods work that use the workspace and boto3."""

    def __init__(self, endpoint, proxy_url, directory):
        self.region, self.name = REGION, f"test-{secrets.token_hex(3)}"
        self.tf = Workspace("tofu", directory / "work", environment(directory / "home", endpoint))
        self._endpoint, self._proxy_url = endpoint, proxy_url

    def aws(self, service):
        return client(self._endpoint, service)

    def tunnelling_provider(self):
        """For a cluster behind a load balancer."""
        return self.provider(block("kubernetes", "", {"proxy_url": self._proxy_url}))

    def inventory(self, eks=False):
        kinds = inventory.witnessed(self.aws, {self.name: True} if eks else {})
        kinds["secret"] = [secret["Name"] for secret in self.aws("secretsmanager").list_secrets()["SecretList"]]
        for call, (key, id_key) in EC2_KINDS.items():
            found = getattr(self.aws("ec2"), call)()[key]
            kinds[key] = [item[id_key] for item in found if item.get("State") != "deleted"]
        return {(kind, name) for kind, names in kinds.items() for name in names}

    def destroy_to(self, earlier, eks=False):
        assert other_warnings(self.tf.destroy()) == []
        assert self.inventory(eks) == earlier

    def record_tags(self):
        record = {"ResourceType": "Parameter", "ResourceId": f"/kcluster/{self.name}/record"}
        return tag_dict(self.aws("ssm").list_tags_for_resource(**record)["TagList"])
