"""One seed's run: chooses each step, takes it, and has it judged."""

import json
import random
import re
import signal
from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial

from bed.workspace import Result
from contract import edits, promises, referee
from contract.applying import Applying, Mishap
from contract.configuration import FATAL, GROUPS, POOL, SECRET
from contract.edits import weighted
from contract.record import Standing
from contract.world import DURING_APPLY, EVENTS, World
from scenario import CLUSTER

SAVED = "saved.plan"


class Game:
    def __init__(self, s, witness, seed, keeps_going=False):
        self.s, self.witness, self.world = s, witness, World(s, witness)
        self.seed, self.keeps_going = seed, keeps_going
        # Each step in words; and each violation, with its step and its invariant.
        self.story, self.violations, self.tally = [], [], Counter()
        # What is written, and the configurations of the plans that were accepted, the last one last.
        self.configuration, self.accepted = edits.first(self._draw("configuration")), []
        self.saved = None
        # By group: the images that it may boot, and the largest size that a plan has shown since it was at rest.
        self.images, self.most_planned = defaultdict(set), Counter()
        self.has_failed = self.has_handler = self.is_disturbed = self.is_destroying = False
        # Whether a plan could say anything that the last did not.
        self.has_news = False
        # Until these have been applied, nothing tells the CLI which of their values in the state are sensitive.
        self.imported = set()
        self._log = s.directory / "provider.log"
        s.bed.kubelets.fatal[FATAL] = "nodeadm-run.service - EKS Nodeadm Run"
        s.tf.env |= {"TF_VAR_secret": SECRET, "TF_LOG_PROVIDER": "TRACE", "TF_LOG_PATH": str(self._log)}

    def _draw(self, purpose):
        """Each step has its own, so that what the provider did in one shifts the choices of no other."""
        return random.Random(f"{self.seed} {purpose}")

    def play(self, steps):
        self._say(f"{self.s.tf.cli}, with {edits.difference(edits.Configuration({}), self.configuration)}")
        self._say(self.world.deploy(self._draw("pods")))
        self._converge()
        self.world.launch_in_pool(None, POOL)
        self._judge()
        for number in range(steps):
            self._step(draw := self._draw(number), draw.random())
            self.tally["steps"] += 1
        self._say("every budget is loosened, and the configuration mended")
        self.world.loosen_all()
        self.witness.workloads.detach_ticks = 0
        self.configuration = edits.mended(self.configuration)
        self._converge()
        self._run("show", "-no-color")
        self._judge(is_at_rest=True)
        assert not self.violations, self._report()

    def _step(self, draw, chance):
        if self.saved:
            return self._apply(draw) if chance < 0.65 else self._event(draw)
        if self.has_failed and chance < 0.6:
            return self._react(draw)
        if chance < 0.45:
            return self._write(edits.edit(draw, self.configuration))
        if chance < 0.49:
            return self._undo()
        if chance < 0.68:
            return self._event(draw)
        addresses = [resource.address for resource in self.configuration.resources.values()]
        replaced = draw.choice([*addresses, *addresses, CLUSTER])
        options = weighted(draw, {(): 15, ("-destroy",): 2, (f"-replace={replaced}",): 2})
        if not options and not self.has_news:
            return self._write(edits.edit(draw, self.configuration))
        self._plan(*options)
        if self.saved and not self.saved.changes:
            self.saved, self.world.is_plan_saved = None, False
        return None

    def _react(self, draw):
        """What an operator does about an apply that failed, or that they stopped."""
        self.has_failed, chance = False, draw.random()
        if chance < 0.3:
            return self._undo()
        if chance < 0.45:
            paused = self.configuration
            for resource in [one for one in paused.resources.values() if not one.is_pool and draw.random() < 0.7]:
                paused = paused.having(replace(resource, rolling=resource.rolling | {"enabled": False}))
            return self._write(paused)
        if chance < 0.75:
            self._say("every budget is loosened")
            self.world.loosen_all()
            self.has_news = True
            return self._judge()
        return self._plan()

    def _undo(self):
        earlier = [one for one in self.accepted if one != self.configuration]
        self._write(earlier[-1] if earlier else self.configuration, "undo")

    def _write(self, configuration, verb="edit"):
        self._say(f"{verb}: {edits.difference(self.configuration, configuration)}")
        self.configuration, self.has_news = configuration, True

    def _event(self, draw):
        while not (words := weighted(draw, EVENTS)(self.world, draw, draw.choice(GROUPS))):
            pass
        self._say(words)
        self.is_disturbed = self.has_news = True
        self._judge()

    def _run(self, *arguments):
        """A command that changes nothing in the bed."""
        process = self.s.tf.start(*arguments)
        return self._heard(arguments, *process.communicate(timeout=self.s.tf.patience), code=process.returncode)

    def _heard(self, arguments, output, errors, code):
        self.witness.record.outputs[" ".join(arguments)] = output + errors
        # A kill may cut the last line short.
        lines = [line for line in output.splitlines() if line.startswith("{") and line.endswith("}")]
        return Result(code, [json.loads(line) for line in lines] if "-json" in arguments else [])

    def _plan(self, *options):
        self.configuration.write(self.s)
        self._say(f"plan {' '.join(options)}".strip())
        self.saved, self.is_disturbed, self.is_destroying = None, False, "-destroy" in options
        self.has_news = bool(options)
        self.world.note_plan()
        self.witness.note_plan()
        result = self._run("plan", "-json", f"-out={SAVED}", *options)
        self.world.is_plan_saved = not result.code
        if result.code:
            self._note(f"refused: {_errors(result)}")
            if not self._follow_advice(result) and not options and self.accepted:
                self._note(f"the edits are undone: {edits.difference(self.configuration, self.accepted[-1])}")
                self.configuration = self.accepted[-1]
            return self._judge(is_at_rest=True)
        # `show -json` has every value, as the state has.
        shown = json.loads(self.s.tf.raw("show", "-json", SAVED))
        self.saved = promises.read(shown, result.warnings, self.configuration.resources, self._images_of)
        if not any("delete" in self.saved.changes.get(address, []) for address in self.imported):
            self._run("show", "-no-color", SAVED)
        self.accepted.append(self.configuration)
        self._note(str(self.saved))
        self._judge(is_at_rest=True, breaches=referee.judge_rest(self.saved, self._standings(self.saved.unchanged)))
        return None

    def _images_of(self, resource):
        """Those of the release that it names, or else of the newest."""
        with self.s.bed.cloud.gateway.lock:
            images = list(self.s.bed.cloud.catalog.images(self.s.region).values())
        kind = "bottlerocket-aws-k8s-1.34-x86_64" if resource.os == "bottlerocket" else "al2023-x86_64-standard-1.34"
        release = (resource.arguments["image_release"] or "").removesuffix("latest")
        return {[one["ImageId"] for one in images if kind in one["Name"] and release in one["Name"]][-1]}

    def _standings(self, at_rest):
        """Those of these groups. What was asked for before now no longer counts."""
        marks, standings = self.witness.marks(), {}
        for name, group in self.witness.groups().items():
            if name in at_rest:
                size, most_asked = group.settings["DesiredCapacity"], (self.most_planned | self.world.most_asked)[name]
                standings[name] = Standing(size, group.settings["MaxSize"], most_asked, marks[name])
                self.most_planned[name], self.world.most_asked[name] = size, 0
        return standings

    def _mishaps(self, draw):
        plan, mishaps = self.saved, []
        changed = [address.partition(".")[2] for address in plan.changes if "terraform_data" not in address]
        rolled = [name.partition("-")[0] for name, promise in plan.promises.items() if promise.nodes or promise.deletes]
        for _ in range(weighted(draw, {0: 9, 1: 9, 2: 2}) if changed else 0):
            label = draw.choice(changed + 3 * rolled)
            count = draw.randint(1, 14 if label in rolled or label == "main" else 3)
            if draw.random() < 0.5 or label not in GROUPS:
                event = draw.choice([signal.SIGINT, signal.SIGKILL])
            else:
                event = partial(weighted(draw, DURING_APPLY), self.world, random.Random(draw.random()), label)
            mishaps.append(Mishap("" if label == "main" else label, count, event))
        signals = [mishap for mishap in mishaps if not callable(mishap.event)]
        return [mishap for mishap in mishaps if mishap not in signals[1:]]

    def _apply(self, draw=None):
        plan, arguments = self.saved, ("apply", "-json", SAVED)
        applying = Applying(self.s, self.witness, self.world, self._mishaps(draw) if draw else [])
        self._say("apply")
        self.tally["applies"] += 1
        for name, promise in plan.promises.items():
            self.images[name] |= promise.images
            self.most_planned[name] = max(self.most_planned[name], promise.ceiling)
        self.has_handler &= "delete" not in plan.changes.get(CLUSTER, [])
        code, output, errors = applying.run(*arguments)
        result = self._heard(arguments, output, errors, code)
        for words in [*applying.befell, f"failed: {_errors(result)}" if code else "done"]:
            self._note(words)
        self.saved, self.has_failed, self.world.is_plan_saved = None, bool(code), False
        self.has_news |= bool(applying.befell)
        self.world.end_drifted_claims()
        self.witness.await_rest()
        self._note_outcome(plan, result)
        self._judge(plan, is_at_rest=True)
        if code:
            self._follow_advice(result)
            return False
        self.has_handler, self.imported = not self.is_destroying, set()
        for name, promise in plan.promises.items():
            if promise.images and not promise.any_image:
                self.images[name] = set(promise.images)
        if not (self.is_disturbed or applying.befell):
            self.world.images.clear()
            self._hold_to_settling()
        return True

    def _note_outcome(self, plan, result):
        record, groups = self.witness.record, self.witness.groups()
        for warning in result.warnings:
            if "was not drained" in warning["summary"]:
                record.undrained |= {name for name in plan.promises if name in warning["summary"] + warning["detail"]}
        record.boots += self.witness.next_boots()
        for boot in record.boots:
            if plan.promises[boot.group].any_image:
                self.images[boot.group].add(boot.image)
        for name, group in groups.items():
            # With rolling off, what a roll has borrowed becomes part of the size.
            if not plan.promises[name].rolls:
                size = min(group.settings["DesiredCapacity"], record.sizes[name])
                self.most_planned[name] = max(self.most_planned[name], size)

    def _hold_to_settling(self):
        """An apply that succeeds, with the world standing still, leaves an empty plan."""
        if self.is_destroying:
            return
        again, groups = self._run("plan", "-json"), self.witness.groups()
        breaches = []
        if again.code or again.changes:
            said = f"{again.changes} {_errors(again)}\n{self.s.tf.start('plan', '-no-color').communicate()[0]}"
            breaches.append((3, f"the plan after an undisturbed apply is not empty: {said}"))
        else:
            held = [one["attributes"] for at, one in self.s.tf.instances().items() if at.startswith("kinstance_group")]
            plan = promises.Plan(unchanged={one["name"]: one for one in held if one["name"] in groups})
            breaches += referee.judge_rest(plan, self._standings(plan.unchanged))
        self._judge(is_at_rest=True, breaches=breaches)

    def _follow_advice(self, result):
        """Imports what a killed create has left, and untaints a protected cluster. Returns whether it did either."""
        state, commands = self.s.tf.instances(), []
        for error in result.errors:
            address = error.get("address", "")
            if is_stale := "apply -refresh-only" in error["detail"]:
                commands.insert(0, ("apply", "-refresh-only", "-auto-approve"))
            if (hint := re.search(r"import \S+ (prod\S*)", error["detail"])) and (is_stale or address not in state):
                commands.append(("import", address, hint[1]))
                self.imported.add(address)
            elif "protected" in error["summary"] and state.get(CLUSTER, {}).get("status") == "tainted":
                commands.append(("untaint", CLUSTER))
        for verb, *rest in commands:
            self._note(f"{verb} {' '.join(rest)}: exit code {self._run(verb, '-no-color', *rest).code}")
        return bool(commands)

    def _converge(self):
        """With nothing in the way, an apply succeeds; perhaps after an import, or after one that was cut short."""
        wanted = self.configuration
        for _ in range(3):
            self.configuration = wanted
            self._plan()
            if self.saved and self._apply():
                return
        self._blow([(4, "with nothing in the way, three applies in a row did not succeed")])

    def _judge(self, plan=None, is_at_rest=False, breaches=()):
        if not is_at_rest:
            self.witness.await_rest()
        record = self.witness.take()
        record.has_handler = self.has_handler
        if self._log.exists():
            record.outputs["the provider's log"] = self._log.read_text(errors="replace")
            self._log.unlink()
        images = {name: self.images[name] | self.world.images[name] for name in [*self.images, *self.world.images]}
        self.tally.update(f"pods {gone.fate}" for gone in record.departures)
        self.tally["instances ended"] += len(record.losses)
        if record.losses:
            self._note(f"ended: {', '.join(f'{one.instance} of {one.group} ({one.cause})' for one in record.losses)}")
        self._blow([*referee.judge(record, plan, images), *breaches])

    def _blow(self, breaches):
        for number, words in breaches:
            self.violations.append(f"Invariant {number}, at line {len(self.story)}: {words}")
        assert self.keeps_going or not self.violations, self._report()

    def _say(self, words):
        self.story.append(f"{len(self.story) + 1:3}. {words}")

    def _note(self, words):
        self.story[-1] += f"\n       {words}"

    def _report(self):
        return "\n".join([f"CONTRACT_SEEDS={self.seed} breaks the contract.", *self.violations, "", *self.story])


def _errors(result):
    said = [f"{one.get('address', '')} {one['summary']}: {one['detail'][:400]!r}".strip() for one in result.errors]
    return "\n         ".join(dict.fromkeys(said))
