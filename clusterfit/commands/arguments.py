"""What several commands' arguments have in common."""

import click
from click.shell_completion import CompletionItem

from clusterfit.sources.project import stack_files

engine_option = click.option(
    "--engine",
    type=click.Choice(["cdktf", "cdktn"]),
    default="cdktf",
    show_default=True,
    help="The library whose constructs your `extend` functions use.",
)


def complete_stack(_: click.Context, __: click.Parameter, typed: str) -> list[CompletionItem]:
    names = [path.stem for path in stack_files() if path.stem.startswith(typed)]
    return [CompletionItem(name) for name in names] or [CompletionItem(typed, type="file")]
