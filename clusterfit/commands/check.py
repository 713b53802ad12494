"""`clusterfit check`."""

import os
import re
from typing import TYPE_CHECKING

import click

from clusterfit.commands.arguments import complete_stack
from clusterfit.commands.startup import gc_paused
from clusterfit.inputs.templates import NAME

if TYPE_CHECKING:
    from clusterfit.check import Report


def _assignments(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    values = {}
    for assignment in given:
        name, equals, value = assignment.partition("=")
        if not equals or not re.fullmatch(NAME, name) or re.search("[\ud800-\udfff]", value):
            raise click.BadParameter(f"{assignment!r} is not NAME=VALUE, such as NUM_NODES=4")
        values[name] = value
    return values


def _version(_: click.Context, __: click.Parameter, given: str | None) -> str | None:
    if given is not None and not re.fullmatch(
        r"v?\d{1,4}\.\d{1,4}\.\d{1,4}([.+a-z][\w.+]*)?", given, re.ASCII
    ):
        raise click.BadParameter(f"{given!r} is not a full version, such as 0.8.3")
    return given and given.removeprefix("v")


def _paint(word: str, colour: str) -> str:
    return word if os.environ.get("NO_COLOR") else click.style(word, fg=colour, bold=True)


def print_report(report: "Report", output: str) -> None:
    if output == "json":
        click.echo(report.as_json())
    else:
        if text := report.as_github() if output == "github" else report.as_text(_paint):
            click.echo(text)
        click.echo(report.summary(), err=True)


@click.command()
@click.argument("stack", shell_complete=complete_stack)
@click.argument(
    "files",
    metavar="FILE...",
    nargs=-1,
    required=True,
    type=click.Path(readable=False, allow_dash=True),
)
@click.option(
    "--format",
    "output",
    type=click.Choice(["text", "json", "github"]),
    default="text",
    help="github writes annotations for GitHub Actions.",
)
@click.option(
    "--set",
    "values",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_assignments,
    help="Fill $NAME in envsubst templates. May be repeated.",
)
@click.option("--namespace", "-n", default="default", help="For objects that name no namespace.")
@click.option(
    "--jaxlib", metavar="VERSION", callback=_version, help="The jaxlib to check XLA flags against."
)
@click.option(
    "--script",
    "scripts",
    metavar="FILE",
    multiple=True,
    type=click.Path(readable=False),
    help="A script that a job runs from its image, matched by its name. May be repeated.",
)
@click.option(
    "--fail-on",
    type=click.Choice(["error", "warning", "unchecked"]),
    default="error",
    show_default=True,
    help="The mildest result that makes the exit status 1.",
)
def check(
    stack: str,
    files: tuple[str, ...],
    output: str,
    values: dict[str, str],
    namespace: str,
    jaxlib: str | None,
    scripts: tuple[str, ...],
    fail_on: str,
) -> None:
    """Say why a job will not run on STACK, before it is submitted.

    STACK is a name in stacks/, or the path of a blueprint or a snapshot. Each FILE is a file, a
    folder, or - for standard input. Nothing is sent anywhere.

    \b
    Example:
      clusterfit check trainium bert.yaml
      clusterfit check p5 jobs/ --set NUM_NODES=2 --format github
      helm template ./chart | clusterfit check p5 -
    """
    with gc_paused():
        from clusterfit.check import check_paths
        from clusterfit.sources.stacks import load_stack

        loaded = load_stack(stack)
        report = check_paths(
            files,
            loaded.cluster,
            stack=loaded.file,
            values=values,
            namespace=namespace or "default",
            jaxlib=jaxlib,
            scripts=scripts,
        )
    print_report(report, output)
    raise SystemExit(report.exit_status(fail_on))
