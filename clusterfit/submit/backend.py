"""What the four commands ask of a cluster or a site, and how they report."""

import shlex
from typing import NamedTuple, Protocol

import click

from blueprints.validation.faults import counted, listed
from clusterfit.check import Report as CheckReport
from clusterfit.submit.failures import Cause
from clusterfit.submit.report import Report, cause_lines, printable
from clusterfit.submit.request import Request
from generators.jobs.archive import Archive, size_text


class Target(NamedTuple):
    """How the user named the stack and the way to its cluster."""

    stack: str
    kubeconfig: str | None = None
    context: str | None = None
    namespace: str | None = None

    def command(self, verb: str, *words: str) -> str:
        """A command that reaches the same cluster."""
        options = {"kubeconfig": self.kubeconfig, "context": self.context}
        options["namespace"] = self.namespace
        flags = [f"--{name}={value}" for name, value in options.items() if value]
        return shlex.join(["clusterfit", verb, self.stack, *words, *flags])

    def explain(self, name: str, cause: Cause) -> None:
        for line in cause_lines(name, cause, self.stack):
            note(line)


class Backend(Protocol):
    def dry_run(self, request: Request) -> str:
        """What `submit` would send."""

    def submit(self, request: Request) -> list[str]:
        """Gives the names of the jobs."""

    def status(self, name: str | None) -> Report: ...

    def logs(self, name: str, rank: int | None) -> None: ...

    def follow(self, name: str, rank: int | None) -> bool:
        """Prints the job's output until it ends, and says whether it succeeded."""

    def cancel(self, name: str) -> None: ...


def note(text: str) -> None:
    click.echo(printable(text), err=True)


def accept(report: CheckReport, archive: Archive | None) -> None:
    """Prints what the checker found, and ends the command if that holds an error."""
    if text := report.as_text():
        click.echo(text, err=True)
    if status := report.exit_status():
        note(f"{report.summary()}. Nothing was submitted.")
        raise SystemExit(status)
    if archive:
        note(
            f"Source: {counted(len(archive.sizes), 'file')}, {size_text(len(archive.data))} packed."
        )
        if archive.withheld:
            note(f"Left out: {listed(archive.withheld)}.")
