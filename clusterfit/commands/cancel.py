"""`clusterfit cancel`."""

import click

from clusterfit.commands.arguments import complete_stack
from clusterfit.submit.backend import Target
from clusterfit.submit.command_line import backend, cluster_options


@click.command()
@click.argument("stack", shell_complete=complete_stack)
@click.argument("job")
@cluster_options
def cancel(stack: str, job: str, **options: str | None) -> None:
    """End a job. On Kubernetes this deletes it, with its logs, and frees its name.

    \b
    Example:
      clusterfit cancel p5 train
    """
    with backend(Target(stack, **options)) as cluster:
        cluster.cancel(job)
