"""The sweeper, after a run that was killed, among what is not that run's."""

import os
import re
import signal
import subprocess
import sys

import pytest

from account import sweeper
from account.identity import trusting
from account.run import TAG
from bed.aws.call import tag_list
from bed.serving import eventually


def start(suite, kind):
    """Returns the process and the run's id."""
    command = [sys.executable, "-m", "account", *suite.arguments(f"--only={kind}", "--yes")]
    env = suite.env | {"PYTHONPATH": os.pathsep.join(sys.path)}
    process = subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True, start_new_session=True)
    suite.stack.callback(stop, process)
    return process, re.search(r"RUN_ID=(\S+)", read_until(process, "make sweep-aws"))[1]


def read_until(process, text):
    return next(line for line in process.stdout if text in line or "FAILED" in line)


def stop(process):
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


def lookalikes(suite, run_id):
    """Named as the run's are, but with no tag, or another run's, or one that only shares the cluster."""
    aws, name = suite.aws, f"{run_id}-eks-neighbour"
    vpc = suite.bed.network(suite.region, "10.9").vpc_id
    for number, tags in enumerate(
        [
            {"Name": name},
            {TAG: run_id + "0"},
            {TAG: "kct-00000000", "eks:cluster-name": f"{run_id}-eks"},
            {f"kubernetes.io/cluster/{run_id}-self": "shared", "GuardDutyManaged": "true"},
        ]
    ):
        own, listed = f"{name}-{number}", tag_list(tags)
        trust = trusting({"Principal": {"Service": "ec2.amazonaws.com"}})
        aws("iam").create_role(RoleName=own, AssumeRolePolicyDocument=trust, Tags=listed)
        aws("iam").create_instance_profile(InstanceProfileName=own, Tags=listed)
        aws("sqs").create_queue(QueueName=own, tags=tags)
        aws("events").put_rule(Name=own, ScheduleExpression="rate(1 day)", Tags=listed)
        aws("ssm").put_parameter(Name=f"/kcluster/{own}/record", Value="x", Type="String", Tags=listed)
        aws("secretsmanager").create_secret(Name=f"kcluster/{own}/keys", Tags=listed)
        suite.bed.cloud.make_bucket(suite.region, f"kcluster-{own}")
        aws("s3").put_bucket_tagging(Bucket=f"kcluster-{own}", Tagging={"TagSet": listed})
        specified = [{"ResourceType": "security-group", "Tags": listed}]
        aws("ec2").create_security_group(GroupName=own, Description=own, VpcId=vpc, TagSpecifications=specified)
        aws("kms").create_key(Description=run_id, Tags=[{"TagKey": k, "TagValue": v} for k, v in tags.items()])


def holdings(suite):
    cloud = suite.bed.cloud
    keys = {key.arn: key.state for key in cloud.regions.get(suite.region).keys.all()}
    return cloud.inventory(suite.region), cloud.lent(suite.region), set(cloud.s3.buckets), set(cloud.eks.clusters), keys


@pytest.mark.parametrize(
    ("kind", "moment", "kinds"),
    [
        ("eks", "A scale-out", {"EKS cluster", "node group", "queue", "event rule", "nat gateway", "placement group"}),
        pytest.param(
            "self-managed",
            "Ubuntu and spot",
            {"load balancer", "target group", "secret", "bucket", "volume"},
            marks=pytest.mark.soak,
        ),
    ],
    ids=["eks", "self-managed"],
)
def test_after_a_kill_it_removes_all_of_the_run_and_nothing_else(suite, capsys, kind, moment, kinds):
    # The run waits at its first write, until the neighbours are there.
    arrived, released = suite.hold("iam:CreateRole")
    process, run_id = start(suite, kind)
    assert arrived.wait(60)
    lookalikes(suite, run_id)
    before = holdings(suite)
    released.set()
    assert moment in read_until(process, moment)
    # On the self-managed cluster, that is in mid-apply.
    eventually(lambda: any("-spot-" in name for _, name in list(suite.bed.cloud.autoscaling.groups)), "a group")
    stop(process)
    assert suite.report().startswith("# make test-aws did not finish")
    assert kinds <= {one.kind for one in sweeper.find(suite.run(run_id))}

    # Now the whole cluster is the neighbour.
    other = run_id[:-1] + ("0" if run_id[-1] != "0" else "1")
    assert suite.writes(lambda: suite.main(f"--sweep={other}")) == []

    assert not suite.bed.violations
    assert suite.main(f"--sweep={run_id}") == 0
    # It ends all the members at once, which the provider never may.
    suite.bed.violations.clear()
    assert f"Nothing of {run_id} is left" in capsys.readouterr().out
    assert holdings(suite) == before


def test_a_signal_ends_the_run_with_a_sweep(suite):
    arrived, released = suite.hold("ec2:CreateNatGateway")
    process, _ = start(suite, "eks")
    assert arrived.wait(60)
    suite.refuse("ec2:CreateNatGateway", "It came too late")
    process.terminate()
    assert "FAILED" in read_until(process, "FAILED")
    released.set()
    process.communicate(timeout=120)
    assert process.returncode == 1
    assert "| The sweeper removes the rest | passed |" in suite.report()
    assert suite.bed.cloud.inventory(suite.region) == set()


def test_it_takes_guests_of_the_runs_vpc_and_names_what_it_cannot_remove(suite):
    run, ec2 = suite.run("kct-0123abcd"), suite.aws("ec2")
    vpc = ec2.create_vpc(CidrBlock="10.0.0.0/16", **run.tagged("vpc"))["Vpc"]["VpcId"]

    def security_group(name, tags):
        specified = [{"ResourceType": "security-group", "Tags": tag_list(tags)}]
        return ec2.create_security_group(GroupName=name, Description=name, VpcId=vpc, TagSpecifications=specified)[
            "GroupId"
        ]

    security_group("guardduty", {"GuardDutyManaged": "true"})
    security_group("eks", {"eks:cluster-name": "kct-0123abcd-eks"})
    strangers = security_group("strangers", {"Name": "kct-0123abcd"})
    suite.refuse("kms:ListKeys", "Not in this account")
    blocked, unlisted = sweeper.sweep(run, print, minutes=0.05)[-2:]
    assert re.match(rf"vpc {vpc}: .*DependencyViolation", blocked)
    assert re.match("Could not list stores: .*Not in this account", unlisted)
    left = ec2.describe_security_groups(Filters=[{"Name": "vpc-id", "Values": [vpc]}])["SecurityGroups"]
    assert [one["GroupId"] for one in left if one["GroupName"] != "default"] == [strangers]
