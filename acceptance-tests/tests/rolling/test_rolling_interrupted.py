"""Ctrl-C and kill -9 during a roll: the next plan shows it, and the next apply ends at the sizes that it began with."""

import os
import signal
import threading

from bed.aws.call import Refusal
from bed.faults import Fault, Injector
from bed.serving import eventually
from rolls import at, edition, kill, rolling, watching

APPLY = ("apply", "-json", "-auto-approve")


def test_ctrl_c_while_surging_and_while_draining(each_cli):
    def interrupt(process):
        os.killpg(process.pid, signal.SIGINT)
        s.tf.finish(process, fails=True)
        plan = s.tf.plan()
        assert plan.changes == {at("web"): "update"}
        assert "Nodes of web will be replaced" in plan.text

    s = each_cli
    s.write(edition("web", 1, min_size=1, max_size=1))
    s.tf.apply()
    with watching(s) as fleet:
        fleet.deploy("web", 1, min_available=1)
        s.bed.kubelets.paused = True
        s.write(edition("web", 2, min_size=1, max_size=1))
        applying = s.tf.start(*APPLY)
        eventually(lambda: len(fleet.editions("web")) == 2, "the surge")
        interrupt(applying)

        s.bed.kubelets.paused = False
        applying = s.tf.start(*APPLY)
        fleet.await_cordon("web")
        interrupt(applying)
        assert s.drift()[at("web")]

        fleet.workloads.protect("web", 0)
        s.tf.settle()
        fleet.assert_at_rest("web", 2, (1, 1, 1))
        assert (fleet.most_instances["web"], fleet.fates("web")) == (2, {"evicted"})
    s.end()


class Tripwire:
    """Holds, and then loses, each write to Auto Scaling the first time that it is made."""

    def __init__(self):
        self.seen, self.tripped, self.released = [], threading.Event(), threading.Event()

    def __call__(self, call):
        write = call.operation, call.params.get("InstanceId"), call.params.get("MaxSize"), call.params.get("Tags")
        if call.service == "autoscaling" and call.writes and write not in self.seen:
            self.seen.append(write)
            released = self.released = threading.Event()
            self.tripped.set()
            released.wait(60)
            raise Refusal("AccessDenied", "lost by the test")

    def apply(self, tf):
        """Whether the apply was killed."""
        self.tripped.clear()
        applying = tf.start(*APPLY)
        eventually(lambda: self.tripped.is_set() or applying.poll() is not None, "a write or the end")
        if not self.tripped.is_set():
            tf.finish(applying)
            return False
        kill(applying)
        self.released.set()
        return True


def test_kill_before_each_write(s):
    s.write(edition("web", 1, min_size=1, max_size=2, desired_size=2))
    s.tf.apply()
    with watching(s) as fleet:
        fleet.deploy("web", 2, min_available=1)
        s.write(edition("web", 2, min_size=1, max_size=2, desired_size=2))
        s.bed.cloud.gateway.interceptors.append(tripwire := Tripwire())
        while tripwire.apply(s.tf):
            assert len(tripwire.seen) < 20
        s.allow_all()
        assert [write[0] for write in tripwire.seen].count("TerminateInstanceInAutoScalingGroup") == 2
        fleet.assert_at_rest("web", 2, (1, 2, 2))
        assert (fleet.most_instances["web"], fleet.fewest_serving["web"], fleet.fates("web")) == (3, 2, {"evicted"})
    assert not s.tf.plan().changes
    s.end()


def test_kill_when_a_part_of_the_surge_has_been_given_back(s):
    """An autoscaler owns the size, so only the tag tells how many instances are the group's own."""

    def web(number):
        return edition("web", number, rolling(max_surge="100%"), min_size=1, max_size=6)

    def is_third(point):
        return "TerminateInstance" in point and sum("TerminateInstance" in one for one in injector.points) == 3

    s.write(web(1))
    s.tf.apply()
    with watching(s) as fleet:
        fleet.scale("web", 6)
        s.await_nodes(6, at("web"))
    with watching(s) as fleet:
        s.write(web(2))
        injector = Injector(s.bed, Fault.KILL, is_third)
        injector.apply(s.tf)
        assert injector.struck
        s.tf.settle()
        fleet.assert_at_rest("web", 2, (1, 6, 6))
        assert fleet.fewest_serving["web"] == 6
    s.end()


def test_kill_while_draining_then_undo(s):
    """State has never heard of the roll, and the configuration is as it was: only AWS and the Nodes tell of it."""
    s.write(edition("web", 1))
    s.tf.apply()
    with watching(s) as fleet:
        old = fleet.ids("web")
        fleet.deploy("web", 2, min_available=2)
        s.write(edition("web", 2))
        applying = s.tf.start(*APPLY)
        fleet.await_cordon("web")
        kill(applying)
        assert s.plan(edition("web", 1)).changes == {at("web"): "update"}
        s.tf.settle()
        fleet.assert_at_rest("web", 1, (2, 2, 3))
        assert (fleet.ids("web"), fleet.fates("web")) == (old, set())
    s.end()
