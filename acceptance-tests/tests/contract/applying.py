"""One apply, with what befalls it on the way."""

import json
import os
import signal
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from bed.aws.call import HangUp
from bed.faults import wrapping
from contract.referee import most_terminations
from contract.witness import name_of

# In seconds. The configuration's own limits are all far shorter.
PATIENCE = 400


@dataclass
class Mishap:
    """Comes right after one of the provider's writing calls, counted among those for one resource."""

    label: str
    count: int
    # A signal, or a function that acts as the world and says what it did.
    event: signal.Signals | Callable


class Applying:
    def __init__(self, s, witness, world, mishaps):
        self.s, self.witness, self.world, self._mishaps = s, witness, world, mishaps
        # The mishaps that came about, in words.
        self.befell = []
        self._writes, self._lock, self._process = Counter(), threading.Lock(), None

    def run(self, *arguments):
        """Returns the exit code, the output and the errors. One that runs away is killed, and its record tells why."""
        record, deadline = self.witness.record, time.monotonic() + PATIENCE
        record.unforeseen = self.world.added
        for name, group in self.witness.groups().items():
            record.sizes[name] = max(group.settings["DesiredCapacity"], len(group.counted()))
        with wrapping(self.s.bed, self._wrap):
            with self._lock:
                self._process = self.s.tf.start(*arguments)
            while True:
                try:
                    output, errors = self._process.communicate(timeout=1)
                    break
                except subprocess.TimeoutExpired:
                    record.has_ended &= time.monotonic() < deadline
                    if not record.has_ended or self._runs_away():
                        self._kill()
        (self.s.tf.directory / ".terraform.tfstate.lock.info").unlink(missing_ok=True)
        return self._process.returncode, output, errors

    def _runs_away(self):
        record = self.witness.record
        lost = Counter(loss.group for loss in self.witness.losses() if not loss.is_worlds)
        return any(lost[name] > most_terminations(record, name) for name in record.sizes)

    def _wrap(self, call, answer):
        if not call.writes:
            return answer()
        if call.operation == "Patch nodes":
            self.witness.touched.setdefault(call.params["name"], time.monotonic())
        reply = self._resizing(answer) if call.service == "autoscaling" else answer()
        for mishap in self._due(call):
            self._strike(mishap, call)
        return reply

    def _resizing(self, answer):
        record = self.witness.record
        with self.s.bed.cloud.gateway.lock:
            before = {name: (group, group.settings["DesiredCapacity"]) for name, group in self.witness.groups().items()}
            reply = answer()
            for name, (group, was) in before.items():
                size = group.settings["DesiredCapacity"]
                record.resized[name] += size - was
                if size < was:
                    record.lowest[name] = min(size, record.lowest.get(name, size))
        return reply

    def _due(self, call):
        text, instances = str(call.params), self.witness.instances().values()
        text += " ".join(
            name_of(one) for one in instances if one["InstanceId"] in text or one["PrivateDnsName"] in text
        )
        with self._lock:
            self._writes.update(labels := {mishap.label for mishap in self._mishaps if mishap.label in text})
            return [one for one in self._mishaps if one.label in labels and one.count == self._writes[one.label]]

    def _strike(self, mishap, call):
        moment = f"after write {mishap.count} for {mishap.label or 'anything'} ({call.action})"
        if callable(mishap.event):
            if words := mishap.event():
                self.befell.append(f"{moment}, {words}")
            return
        self.befell.append(f"{moment}, {'Ctrl-C' if mishap.event == signal.SIGINT else 'kill -9'}")
        if mishap.event == signal.SIGINT:
            os.killpg(self._process.pid, signal.SIGINT)
            return
        self._kill()
        raise HangUp

    def _kill(self):
        """Not while the CLI is rewriting its state file, which no provider could make up for."""
        path = self.s.tf.directory / "terraform.tfstate"
        for _ in range(20):
            os.killpg(self._process.pid, signal.SIGSTOP)
            time.sleep(0.05)
            try:
                json.loads(path.read_text())
                break
            except ValueError:
                os.killpg(self._process.pid, signal.SIGCONT)
                time.sleep(0.05)
        os.killpg(self._process.pid, signal.SIGKILL)
