"""Saving a plan, and reading what a plan or an apply has said."""

import copy
import re

from scenario import block

APPLY = ("apply", "-json", "-auto-approve")
SAVED = "reviewed.plan"


def save(s, *blocks, options=(), **shared):
    s.write(*blocks, **shared)
    return s.tf.plan(f"-out={SAVED}", *options)


def attempt(s, *arguments):
    """A command that may end either way, for a test that looks first at what became of the nodes."""
    return s.tf.finish(s.tf.start(*arguments), fails=None)


def details(diagnostics):
    """By summary."""
    return {found["summary"]: found["detail"] for found in diagnostics}


def summaries(diagnostics):
    """Of each resource that has any, by its label."""
    labelled = [(found.get("address", "").rpartition(".")[2], found["summary"]) for found in diagnostics]
    return {label: {summary for other, summary in labelled if other == label} for label, _ in labelled}


def counts(diagnostics):
    """How many nodes each is about, by summary."""
    found = {summary: re.match(r"(?:Up to )?(\d+) ", detail) for summary, detail in details(diagnostics).items()}
    return {summary: match and int(match[1]) for summary, match in found.items()}


def running(s):
    return {instance["InstanceId"] for instance in s.bed.cloud.instances()}


def later(label, value):
    """Its output is unknown in each plan that changes the value."""
    return block(f'resource "terraform_data" "{label}"', "", {"input": value})


def another_state(s, name="other"):
    """A second root module in the same account."""
    other = copy.copy(s)
    other.directory = s.directory / name
    other.tf = s.bed.workspace(s.tf.cli, other.directory)
    other.tf.spare_cpu()
    return other
