"""The operator's configuration, as a model and as HCL."""

from dataclasses import dataclass, field, replace

from scenario import block, literal

GROUPS, POOL = ("alpha", "bravo", "delta"), "spare"
# The value of the sensitive variable.
SECRET = "hunter2-Zq7xK9wPm4"
# An instance whose user data holds this never joins.
FATAL = "never-joins"
RELEASES = {"al2023": ("v20260105", "v20260209"), "bottlerocket": ("1.51.0", "1.52.0")}
VARIABLE = 'variable "secret" {\ntype = string\nsensitive = true\n}'
CREDENTIALS = """[[settings.container-registry.credentials]]
registry = "registry.example.com"
username = "MARK"
password = "SECRET"
"""


@dataclass(frozen=True)
class Resource:
    """A group, or the pool."""

    label: str
    os: str
    # What is written as it stands. None is left out.
    arguments: dict
    # Of the script, or of Bottlerocket's settings.
    edition: int = 1
    # "boot": its instances never join. "syntax": the plan must refuse it.
    flaw: str | None = None
    rolling: dict = field(default_factory=dict)
    on_demand_percent: int | None = None
    ignored: frozenset = frozenset()
    # The argument that comes from a `terraform_data`. It is unknown in a plan when it changes, or `turn` does.
    indirect: str | None = None
    turn: int = 0

    @property
    def is_pool(self):
        return self.label == POOL

    @property
    def address(self):
        return f"{'knode_pool' if self.is_pool else 'kinstance_group'}.{self.label}"

    @property
    def script(self):
        return "extra_user_data" if self.os == "bottlerocket" else "pre_join_script"

    def having(self, **arguments):
        return replace(self, arguments=self.arguments | arguments)

    def hcl(self, is_patient):
        values = self.arguments | {"os": self.os, "script": f"{FATAL if self.flaw == 'boot' else 'v'}{self.edition}"}
        expressions = {name: literal(value) for name, value in values.items() if value is not None}
        source = ""
        if self.indirect in expressions:
            source = block(
                f'resource "terraform_data" "{self.label}"', "", {"input": [values[self.indirect], self.turn]}
            )
            expressions[self.indirect] = f"terraform_data.{self.label}.output[0]"
        mark = expressions.pop("script")
        expressions[self.script] = (
            literal(self._text()).replace("MARK", f"${{{mark}}}").replace("SECRET", "${var.secret}")
        )
        ignored = sorted(self.script if name == "script" else name for name in self.ignored)
        lines = [
            "provider = kcluster\ncluster = kcluster.main.ref",
            *(f"{name} = {expression}" for name, expression in expressions.items()),
            *([] if self.is_pool else self._blocks(is_patient)),
            f"lifecycle {{ ignore_changes = [{', '.join(ignored)}] }}",
        ]
        kind, label = self.address.split(".")
        return "\n".join([source, block(f'resource "{kind}" "{label}"', "\n".join(lines), {})])

    def _text(self):
        if self.os == "bottlerocket":
            return CREDENTIALS.replace('"SECRET"', '"SECRET') if self.flaw == "syntax" else CREDENTIALS
        return f"{'#cloud-config SECRET' if self.flaw == 'syntax' else '#!/bin/sh'}\necho MARK\nlogin --token SECRET\n"

    def _blocks(self, is_patient):
        limit = "200s" if is_patient else "7s" if self.flaw == "boot" else "60s"
        yield block("rolling_update", "", self.rolling | ({"drain_timeout": "60s"} if is_patient else {}))
        yield block("timeouts", "", {"create": limit, "update": limit})
        if self.on_demand_percent is not None:
            yield block("spot", "", {"on_demand_percent": self.on_demand_percent})


@dataclass(frozen=True)
class Configuration:
    # By label.
    resources: dict
    is_protected: bool = False
    # Its time limits are such that a slow machine does not reach them.
    is_patient: bool = False

    def having(self, resource):
        return replace(self, resources=self.resources | {resource.label: resource})

    def without(self, label):
        return replace(self, resources={other: kept for other, kept in self.resources.items() if other != label})

    def write(self, s):
        s.write(
            VARIABLE,
            *(resource.hcl(self.is_patient) for resource in self.resources.values()),
            cluster=s.cluster("karpenter {}", deletion_protection=self.is_protected),
            provider=s.provider(block("kubernetes", "", {"proxy_url": s.bed.front.url})),
        )
