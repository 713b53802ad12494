"""`clusterfit logs`."""

import click

from clusterfit.commands.arguments import complete_stack
from clusterfit.submit.backend import Target
from clusterfit.submit.command_line import backend, cluster_options, follow


@click.command()
@click.argument("stack", shell_complete=complete_stack)
@click.argument("job")
@click.option("--rank", type=click.IntRange(min=0), help="Show only this pod, counted from 0.")
@click.option("--follow", "-f", "follows", is_flag=True, help="Go on until the job ends.")
@cluster_options
def logs(stack: str, job: str, rank: int | None, follows: bool, **options: str | None) -> None:
    """Print a job's output, with each line's rank before it.

    It waits for a job that has not started. With --follow, it goes on through restarts, and the
    exit status is 1 if the job fails.

    \b
    Example:
      clusterfit logs p5 train --follow
      clusterfit logs p5 train --rank 0
    """
    target = Target(stack, **options)
    with backend(target) as cluster:
        if not follows:
            cluster.logs(job, rank)
        elif not follow(cluster, target, job, rank):
            raise SystemExit(1)
