"""`clusterfit diff`."""

import json
from collections.abc import Iterator, Sequence

import click

from blueprints.resolved.cluster import Cluster
from clusterfit.check import Report
from clusterfit.commands.arguments import complete_stack
from clusterfit.commands.check import check
from clusterfit.diff.changes import Change, counted
from clusterfit.diff.drift import drift
from clusterfit.diff.plan import planned
from clusterfit.diff.stranded import stranded
from clusterfit.errors import InputError
from clusterfit.sources.snapshot import parse_snapshot
from clusterfit.sources.stacks import Stack, load_stack

SCHEMA_VERSION = 1


@click.command(params=[each for each in check.params if each.name in ("values", "namespace")])
@click.argument("old", shell_complete=complete_stack)
@click.argument("new", shell_complete=complete_stack)
@click.argument(
    "files", metavar="[FILE...]", nargs=-1, type=click.Path(readable=False, allow_dash=True)
)
@click.option(
    "--format",
    "output",
    type=click.Choice(["text", "json"]),
    default="text",
    help="For people, or for programs.",
)
def diff(
    old: str, new: str, files: tuple[str, ...], output: str, values: dict[str, str], namespace: str
) -> None:
    """Say what changes from OLD to NEW, which nodes that ends, and which jobs it strands.

    OLD and NEW are stacks or snapshots. With a snapshot on either side, it shows how the running
    cluster has drifted. The exit status is 1 when accelerator nodes would be replaced, a job among
    the FILEs no longer fits, or the cluster lacks something.

    \b
    Example:
      git show HEAD:stacks/p5.py > /tmp/p5.py && clusterfit diff /tmp/p5.py p5 jobs/
      clusterfit snapshot > now.json && clusterfit diff p5 now.json
    """
    before, after = load_stack(old), load_stack(new)
    changes = list(_changes(before, after))
    jobs = stranded(files, before, after, values, namespace or "default")
    if output == "json":
        click.echo(_as_json(changes, jobs))
    else:
        for line in _as_text(changes, jobs):
            click.echo(line)
        click.echo(_summary(changes, jobs), err=True)
    raise SystemExit(1 if jobs.findings or any(change.harmful for change in changes) else 0)


def _changes(old: Stack, new: Stack) -> Iterator[Change]:
    if isinstance(old.cluster, Cluster) != isinstance(new.cluster, Cluster):
        cause = f"of {old.file} and {new.file}, one is a Slurm site and one a Kubernetes cluster"
        raise InputError(cause, "compare two of the same sort")
    if old.blueprint and new.blueprint:
        yield from planned(old.blueprint, new.blueprint)
        if old.extend or new.extend:
            detail = "what it adds or overrides is not compared: run `cdktf diff`"
            yield Change("extend()", "", "unknown", (detail,))
        return
    expected, live = (new, old) if new.blueprint else (old, new)
    if isinstance(expected.cluster, Cluster):
        yield from drift(expected.cluster, parse_snapshot(live.document))


def _as_text(changes: Sequence[Change], jobs: Report) -> Iterator[str]:
    for change in changes:
        title = f"{change.subject} {change.name}".strip()
        yield f"{'!' if change.harmful else ' '} {title}: {change.effect}"
        yield from (f"      {detail}" for detail in change.details)
    if jobs.findings:
        yield "! These jobs fitted before, and no longer do:"
        yield jobs._replace(unchecked=()).as_text()
    if jobs.unchecked:
        yield "  These can no longer be judged in full:"
        yield jobs._replace(findings=()).as_text()


def _summary(changes: Sequence[Change], jobs: Report) -> str:
    known = [change for change in changes if change.effect != "unknown"]
    parts = [counted(len(known), "difference"), f"{sum(c.harmful for c in known)} harmful"]
    if unknown := len(changes) - len(known):
        parts.append(f"{unknown} unknown")
    errors = counted(len(jobs.findings), "new error")
    return ", ".join(parts) + (
        f"; {errors} in {counted(jobs.checked, 'job')}" if jobs.checked else ""
    )


def _as_json(changes: Sequence[Change], jobs: Report) -> str:
    checked = json.loads(jobs.as_json())
    document = {
        "schema_version": SCHEMA_VERSION,
        "changes": [change._asdict() for change in changes],
        "checked": checked["checked"],
        "stranded": checked["findings"],
        "unchecked": checked["unchecked"],
    }
    return json.dumps(document, indent=2)
