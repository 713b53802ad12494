"""`clusterfit init`."""

import shlex
from pathlib import Path

import click

from clusterfit.scaffold import TEMPLATES, start_project


@click.command()
@click.argument("kind", type=click.Choice(TEMPLATES))
@click.argument(
    "folder", metavar="[DIR]", type=click.Path(file_okay=False, path_type=Path), default="."
)
def init(kind: str, folder: Path) -> None:
    """Start a project that deploys as it is, or add a stack to one.

    No file is ever overwritten.

    \b
    Example:
      clusterfit init trainium my-cluster
    """
    outcome = start_project(kind, folder)
    for name in outcome.written:
        click.echo(f"Wrote {folder / name}")
    for name in outcome.kept:
        click.echo(f"Kept  {folder / name}, which was there")
    for advice in outcome.advice:
        click.echo(advice, err=True)
    enter = [] if folder == Path() else [shlex.join(["cd", str(folder)])]
    commands = [*enter, f"clusterfit describe {kind}", f"clusterfit synth {kind}"]
    click.echo("\n  ".join([f"Edit stacks/{kind}.py. Next:", *commands]))
