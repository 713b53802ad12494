"""Checks jobs that are written in a test, against the blueprints of `cases/` or any other."""

import tempfile
from functools import cache
from pathlib import Path

import yaml

from blueprints.resolved.cluster import Cluster
from clusterfit.check import check_paths
from clusterfit.sources.stacks import load_stack

CASES = Path(__file__).parent / "cases"


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data):
        return True


@cache
def cluster(name):
    return load_stack(CASES / "blueprints" / f"{name}.yaml").cluster


def case(name):
    """The last object of one of the jobs in `cases/`, to be changed at will."""
    return list(yaml.safe_load_all((CASES / "jobs" / f"{name}.yaml").read_text()))[-1]


def as_text(job):
    if isinstance(job, str):
        return job
    return yaml.dump_all(job if isinstance(job, list) else [job], Dumper=_Dumper, sort_keys=False)


def check(job, stack="p5", **options):
    """`job` is text, an object or a list of them; `stack` a name, a blueprint or a `Cluster`."""
    if isinstance(stack, str):
        stack = cluster(stack)
    elif not isinstance(stack, Cluster):
        stack = stack.resolve()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "job.yaml")
        path.write_text(as_text(job), encoding="utf-8")
        return check_paths([path], stack, stack="stack.py", **options)


def verdicts(report, *rules):
    """`severity rule` for each finding, or for each from the given rules."""
    found = (each for each in report.findings if not rules or each.rule in rules)
    return [f"{each.severity} {each.rule}" for each in found]
