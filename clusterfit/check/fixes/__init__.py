"""Edits a job's files so that it fits a cluster. Each fixer is keyed by the id of a rule."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from blueprints.resolved.cluster import Cluster
from blueprints.resolved.site import Site
from blueprints.validation.faults import choose_from, quoted
from clusterfit.check.engine import Options, Run, read_and_run
from clusterfit.check.files import sources
from clusterfit.check.fixes.proposals import Proposals, propose
from clusterfit.check.fixes.rounds import fix_all
from clusterfit.check.fixes.task import Choices
from clusterfit.check.fixes.writing import Change, patch, write
from clusterfit.check.report import Report
from clusterfit.errors import InputError
from clusterfit.findings import Finding, Fixed
from clusterfit.inputs.text import STDIN

__all__ = ["Change", "Choices", "Outcome", "fix_paths", "patch", "suggest_edits", "write"]

Paths = Iterable[str | os.PathLike[str]]


class Outcome(NamedTuple):
    """What is left once `changes` are written, and what standard input has become."""

    report: Report
    fixed: tuple[Fixed, ...]
    changes: list[Change]
    stdin: bytes | None


def suggest_edits(
    paths: Paths, cluster: Cluster | Site, options: Options, choices: Choices
) -> Report:
    """As `check_paths`, and each finding carries the edits that would fix it by themselves."""
    run = _first_run(paths, cluster, options, choices)
    return _with_edits(run, propose(run, choices))


def fix_paths(paths: Paths, cluster: Cluster | Site, options: Options, choices: Choices) -> Outcome:
    """Work out the fixed files. Nothing is written: give `changes` to `write` or to `patch`."""
    first = _first_run(paths, cluster, options, choices)
    last = fix_all(first, choices)
    changes = [
        Change(old.path, old.data or b"", new.data or b"")
        for old, new in zip(first.files, last.run.files, strict=True)
        if old.data != new.data
    ]
    stdin = next((source.data for source in last.run.files if source.path == STDIN), None)
    fixed = tuple(sorted(last.fixed, key=lambda each: (each.file, each.line)))
    return Outcome(_with_edits(last.run, last.proposals), fixed, changes, stdin)


def _first_run(paths: Paths, cluster: Cluster | Site, options: Options, choices: Choices) -> Run:
    run = read_and_run(sources(os.fspath(path) for path in paths), cluster, options)
    pools = [name for pool in cluster.pools or () for name in (pool.declared, pool.name) if name]
    queues = [queue.name for queue in run.context.cluster.queues or ()]
    queues += (each.name.value for each in run.manifests if each.kind in ("Queue", "LocalQueue"))
    claims = [claim.name for claim in run.context.cluster.claims or ()]
    claims += (each.name.value for each in run.manifests if each.kind == "PersistentVolumeClaim")
    _refuse_unknown("pool", [choices.pool], pools)
    _refuse_unknown("queue", [choices.queue], queues)
    _refuse_unknown("claim", choices.claims.values(), claims)
    return run


def _refuse_unknown(what: str, chosen: Iterable[str | None], known: list[str]) -> None:
    for name in chosen:
        if name is not None and name not in known:
            fix = choose_from(name, dict.fromkeys(known)) if known else f"leave --{what} out"
            raise InputError(f"--{what}: the cluster has no {what} {quoted(name)}", fix)


def _with_edits(run: Run, proposals: Proposals) -> Report:
    for name, found in proposals.items():
        annotated: dict[object, Finding] = {
            finding: finding._replace(edits=edits, safe=safe and bool(edits), not_fixed=not_fixed)
            for finding, edits, safe, _, not_fixed in found
        }
        run.results[name] = [annotated.get(result, result) for result in run.results[name]]
    return run.report()
