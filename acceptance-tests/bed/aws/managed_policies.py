"""AWS's own managed policies, which moto would otherwise take seconds to make anew for every test."""

import json
from copy import copy
from functools import cache

from moto.iam.aws_managed_policies import aws_managed_policies_data
from moto.iam.models import AWSManagedPolicy, IAMBackend, ManagedPolicy

# Those that nodes are given. The rest exist, and grant nothing.
WITH_STATEMENTS = ("AmazonEKS", "AmazonEC2ContainerRegistry", "AmazonSSMManagedInstance")
NO_STATEMENTS = {"Document": {"Version": "2012-10-17", "Statement": []}}


def load() -> None:
    IAMBackend._init_aws_policies = _copies  # type: ignore[method-assign]


def _copies(self: IAMBackend) -> list[ManagedPolicy]:
    """Each counts its own attachments."""
    return [copy(policy) for policy in _originals(self.account_id, self.region_name)]


@cache
def _originals(account: str, region: str) -> list[ManagedPolicy]:
    return [
        AWSManagedPolicy.from_data(
            name, account, region, data if name.startswith(WITH_STATEMENTS) else data | NO_STATEMENTS
        )
        for name, data in json.loads(aws_managed_policies_data).items()
    ]
