"""The role that the provider assumes, which has the published policies and nothing else."""

import json
import re
from typing import Any

from account.run import CLIENT_CONFIG, Json, Run
from account.waiting import spread
from bed import tools

POLICIES = tools.REPOSITORY / "docs/policies"


def trusting(statement: Json) -> str:
    allowed = {"Effect": "Allow", "Action": "sts:AssumeRole"} | statement
    return json.dumps({"Version": "2012-10-17", "Statement": [allowed]})


def principal_patterns(caller: str) -> list[str]:
    """What aws:PrincipalArn may be for this caller. A session's ARN lacks its role's path."""
    if not (session := re.fullmatch(r"(arn:[\w-]+):sts::(\d+):assumed-role/([^/]+)/.+", caller)):
        return [caller]
    return [f"{session[1]}:iam::{session[2]}:role/{path}{session[3]}" for path in ("", "*/")]


class Identity:
    def __init__(self, run: Run, kind: str) -> None:
        self._run, self._kind, self._cluster = run, kind, run.cluster_name(kind)
        # The policies reach what is named after the cluster, and must not reach this.
        self._name, self._iam = f"{run.id}-provider-{kind}", f"arn:{run.partition}:iam::{run.account}"
        self.role_arn = f"{self._iam}:role/{self._name}"
        # No bucket of this name is made.
        self.bucket = f"{run.id}-issuer"

    def create(self) -> None:
        run, iam = self._run, self._run.aws("iam")
        only_the_caller = {"ArnLike": {"aws:PrincipalArn": principal_patterns(run.caller)}}
        trust = trusting({"Principal": {"AWS": f"{self._iam}:root"}, "Condition": only_the_caller})
        iam.create_role(RoleName=self._name, AssumeRolePolicyDocument=trust, Tags=run.tag_list())
        words = {"CLUSTER": self._cluster, "PREFIX": self._cluster, "BUCKET": self.bucket, "ISSUER": self.bucket}
        for path in [POLICIES / "gpu-fleets.json", *sorted(POLICIES.glob(f"{self._kind}-*.json"))]:
            text = re.sub("|".join(words), lambda word: words[word[0]], path.read_text())
            name = f"{run.id}-policy-{self._kind}-{path.stem.removeprefix(f'{self._kind}-')}"
            made = iam.create_policy(PolicyName=name, PolicyDocument=text, Tags=run.tag_list())
            self._attach(made["Policy"]["Arn"])
        # The last to be attached is the plan's, which allows this call.
        codes = ("AccessDenied", "UnauthorizedOperation", "AuthFailure", "MalformedPolicyDocument")
        spread(lambda: self.aws("ec2", "plan").describe_launch_templates(MaxResults=5), *codes)

    def _attach(self, arn: str) -> None:
        spread(lambda: self._run.aws("iam").attach_role_policy(RoleName=self._name, PolicyArn=arn), "NoSuchEntity")

    def session_policies(self, command: str) -> list[str]:
        """A plan is narrowed to the policy that is published for plans."""
        return [f"{self._iam}:policy/{self._run.id}-policy-{self._kind}-plan"] if command == "plan" else []

    def aws(self, service: str, command: str) -> Any:
        """A client with the rights that the provider has in a "plan" or an "apply"."""
        narrowed = [{"arn": arn} for arn in self.session_policies(command)]
        request = {"RoleArn": self.role_arn, "RoleSessionName": command} | (
            {"PolicyArns": narrowed} if narrowed else {}
        )
        keys = self._run.aws("sts").assume_role(**request)["Credentials"]
        return self._run.session.client(
            service,
            config=CLIENT_CONFIG,
            aws_access_key_id=keys["AccessKeyId"],
            aws_secret_access_key=keys["SecretAccessKey"],
            aws_session_token=keys["SessionToken"],
        )
