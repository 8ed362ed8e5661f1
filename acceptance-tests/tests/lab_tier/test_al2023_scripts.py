"""The user data for EKS nodes, run by the real cloud-init. Units stand in for nodeadm and the kubelet."""

import pytest

from bed.bed import Bed
from lab import disk, host, image
from lab.lab import Lab
from lab.network import ROUTER
from lab_tier.trial import leaving_no_trace, soon
from rolls import at
from scenario import Scenario, group

TEXT = "$(touch x) ${HOME} `id` '\"\\\nnaïve 日本語 💥\n--kcluster-part--\n--//\nContent-Type: text/cloud-config\n"
FAILED = "kcluster: boot failed: pre_join_script"
# As on AL2023, nothing starts the kubelet but a unit that follows cloud-init, however that has ended.
UNITS = {
    "kubelet.service": "[Service]\nExecStart=/bin/sh -c 'touch /var/kubelet-ran; exec sleep infinity'\n",
    "nodeadm-run.service": """[Unit]
After=cloud-final.service

[Service]
Type=oneshot
ExecStart=systemctl daemon-reload
ExecStart=-systemctl restart kubelet.service
ExecStart=touch /run/nodeadm-ran
""",
}


def with_units(prepare):
    def prepare_with_units(directory, *rest):
        prepare(directory, *rest)
        units = directory / "disk/etc/systemd/system"
        for name, text in UNITS.items():
            host.write(units / name, text)
        (wanted := units / "cloud-init.target.wants").mkdir(exist_ok=True)
        (wanted / "nodeadm-run.service").symlink_to("../nodeadm-run.service")

    return prepare_with_units


@pytest.fixture(scope="module")
def machines(tmp_path_factory):
    """By group. They are still running when the lab ends, as they would be after a failed test."""
    scripts = {
        "good": f"\ufeffcat >/run/out <<'END'\n{TEXT}END\n".replace("\n", "\r\n"),
        "bad": "echo the disk is missing\nexit 3\n",
    }
    with leaving_no_trace() as stack, pytest.MonkeyPatch.context() as patch:
        patch.setattr(disk, "prepare", with_units(disk.prepare))
        bed = Bed(stack, tmp_path_factory.mktemp("bed"))
        bed.reset()
        bed.kubelets.paused = True
        s = Scenario(bed, tmp_path_factory.mktemp("al2023"))
        lab = Lab(stack, s.directory / "lab", bed.cloud, image.build())
        shared = {"min_size": 1, "wait_for_nodes": False}
        s.settle(*(group("", at(name), name=name, pre_join_script=text, **shared) for name, text in scripts.items()))
        soon(lambda: len(lab.machines) == len(scripts), "the instances")
        yield {name: lab.machines[min(s.instance_ids(at(name)))] for name in scripts}


@pytest.fixture
def machine(machines):
    return machines["good"]


def has(machine, path):
    return machine.run("test", "-e", path).returncode == 0


def await_nodeadm(machine):
    soon(lambda: has(machine, "/run/nodeadm-ran"), "nodeadm's attempt to start the kubelet")


def runs_kubelet(machine):
    return machine.run("systemctl", "is-active", "kubelet.service").returncode == 0 or has(machine, "/var/kubelet-ran")


def test_cloud_init_runs_the_script_as_it_was_written(machine):
    assert machine.await_boot() == []
    assert machine.output("cat", "/run/out") == TEXT


def test_an_instance_is_kept_from_the_host(machine):
    machine.await_boot()
    assert machine.output("ip", "-4", "route").split() == ["default", "via", ROUTER, "dev", "eth0", "onlink"]
    assert machine.run("test", "-w", "/proc/sys/vm/swappiness").returncode == 1


def test_instance_metadata_wants_a_token(machine):
    url = f"http://{ROUTER}/latest/meta-data/instance-id"
    assert machine.output("curl", "--silent", "--output", "/dev/null", "--write-out", "%{http_code}", url) == "401"


def test_the_kubelet_starts_after_a_script_that_succeeds(machine):
    await_nodeadm(machine)
    assert runs_kubelet(machine)
    assert FAILED not in machine.console


def test_a_script_that_fails_keeps_the_kubelet_from_starting_even_after_a_reboot(machines):
    machine = machines["bad"]
    await_nodeadm(machine)
    assert not runs_kubelet(machine)
    soon(lambda: FAILED in machine.console, "the console to tell of it", 30)

    machine.output("systemctl", "daemon-reload")
    machine.run("systemctl", "restart", "kubelet.service")
    assert not runs_kubelet(machine)

    machine.output("rm", "/run/nodeadm-ran")
    machine.run("systemctl", "reboot")
    await_nodeadm(machine)
    assert not runs_kubelet(machine)
