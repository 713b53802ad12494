"""`clusterfit diff`."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack

import click

from blueprints.resolved.site import Site
from blueprints.validation.faults import counted, printable
from clusterfit.check import Report
from clusterfit.commands.arguments import complete_stack, engine_option
from clusterfit.commands.check import check
from clusterfit.diff.changes import Change
from clusterfit.diff.descriptions import compared, compared_sites
from clusterfit.diff.drift import drift
from clusterfit.diff.plan import planned
from clusterfit.diff.stranded import stranded
from clusterfit.errors import InputError
from clusterfit.sources.revisions import stack_at
from clusterfit.sources.snapshot import parse_snapshot
from clusterfit.sources.stacks import Stack, load_stack

SCHEMA_VERSION = 1


@click.command(params=[each for each in check.params if each.name in ("values", "namespace")])
@click.argument("old", shell_complete=complete_stack)
@click.argument("new", required=False, shell_complete=complete_stack)
@click.argument(
    "files", metavar="[FILE...]", nargs=-1, type=click.Path(readable=False, allow_dash=True)
)
@click.option(
    "--from",
    "revision",
    metavar="REF",
    help="Take OLD from this git revision of the stack, and name the stack only once.",
)
@engine_option
@click.option(
    "--format",
    "output",
    type=click.Choice(["text", "json"]),
    default="text",
    help="For people, or for programs.",
)
def diff(
    old: str,
    new: str | None,
    files: tuple[str, ...],
    revision: str | None,
    engine: str,
    output: str,
    values: dict[str, str],
    namespace: str,
) -> None:
    """Say what changes from OLD to NEW, what is lost by it, and which jobs it strands.

    OLD and NEW are stacks, snapshots or other tools' files. The exit status is 1 when a change
    deletes data, ends jobs or will be refused, when a job among the FILEs no longer fits, or when
    a cluster lacks something that was expected of it.

    \b
    Example:
      clusterfit diff --from main p5 jobs/
      clusterfit snapshot > now.json && clusterfit diff p5 now.json
    """
    with ExitStack() as cleanup:
        if revision is not None:
            files = files if new is None else (new, *files)
            after = load_stack(old)
            before = cleanup.enter_context(stack_at(revision, after))
        elif new is None:
            raise click.UsageError("Name two stacks, or one with --from REF.")
        else:
            before, after = load_stack(old), load_stack(new)
        changes = list(_changes(before, after, engine))
    jobs = stranded(files, before, after, values, namespace or "default")
    if output == "json":
        click.echo(_as_json(changes, jobs))
    else:
        for line in _as_text(changes, jobs):
            click.echo(line)
        click.echo(_summary(changes, jobs), err=True)
    raise SystemExit(1 if jobs.findings or any(change.harmful for change in changes) else 0)


def _changes(old: Stack, new: Stack, engine: str) -> Iterable[Change]:
    """A running cluster is held against the other side, whichever of them comes first."""
    before, after = old.cluster, new.cluster
    if isinstance(before, Site) and isinstance(after, Site):
        if old.blueprint and new.blueprint:
            return planned(old, new)
        return compared_sites(after, before) if new.blueprint else compared_sites(before, after)
    if isinstance(before, Site) or isinstance(after, Site):
        cause = f"of {old.file} and {new.file}, one is a Slurm site and one a Kubernetes cluster"
        raise InputError(cause, "compare two of the same sort")
    if old.blueprint and new.blueprint:
        return planned(old, new, engine)
    if new.document:
        return drift(before, parse_snapshot(new.document))
    if old.document:
        return drift(after, parse_snapshot(old.document))
    return compared(before, after)


def _as_text(changes: Sequence[Change], jobs: Report) -> Iterator[str]:
    for change in changes:
        title = f"{change.subject} {change.name}".strip()
        yield f"{'!' if change.harmful else ' '} {printable(title)}: {change.effect}"
        yield from (f"      {printable(detail)}" for detail in change.details)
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
