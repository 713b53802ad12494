"""The `clusterfit` command. Each subcommand is imported only when it is used."""

import sys
from importlib import import_module
from typing import Any

import click

from clusterfit.errors import InputError

COMMANDS = (
    "check",
    "describe",
    "diff",
    "export",
    "init",
    "preflight",
    "schema",
    "snapshot",
    "synth",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"clusterfit.commands.{cmd_name}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            click.echo(error, file=sys.stderr)
            ctx.exit(2)
        except KeyboardInterrupt:
            click.echo("Interrupted.", file=sys.stderr)
            # Ctrl-C ends Node too, and CDKTF's exit handler would then print a traceback.
            sys.unraisablehook = lambda _: None
            ctx.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="clusterfit")
def main() -> None:
    """Training clusters and their jobs, from one declaration.

    Exit status: 0 all is well, 1 a job or the cluster is at fault, 2 the input cannot be used.

    \b
    Example:
      clusterfit init trainium my-cluster
      clusterfit check trainium my-job.yaml

    \b
    Shell completion (or zsh_source, fish_source):
      eval "$(_CLUSTERFIT_COMPLETE=bash_source clusterfit)"
    """
