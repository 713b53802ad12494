"""`clusterfit snapshot`."""

import json

import click

from clusterfit.errors import InputError
from clusterfit.kubernetes.client import Api
from clusterfit.live.reading import take_snapshot


@click.command()
@click.option("--kubeconfig", metavar="FILE", help="Left out, the one that kubectl uses.")
@click.option("--context", metavar="NAME", help="Left out, the kubeconfig's current context.")
@click.option("--name", help="What messages call the cluster. Left out, the context's name.")
def snapshot(kubeconfig: str | None, context: str | None, name: str | None) -> None:
    """Print a running cluster's facts as JSON. It only reads, and never reads a secret.

    Give the file to check, describe or diff in place of a stack.

    \b
    Example:
      clusterfit snapshot > cluster.json
      clusterfit check cluster.json my-job.yaml
    """
    api = Api(kubeconfig, context)
    click.echo(f"Reading the cluster of context {api.context}", err=True)
    taken = take_snapshot(api, name or api.context.rpartition("/")[2])
    if not any((taken.pools, taken.queues, taken.namespaces, taken.kinds)):
        cause = f"context {api.context} may list nothing that a snapshot holds"
        raise InputError(cause, "sign in, or ask for the role in docs/guides/operating.md")
    click.echo(json.dumps(taken.model_dump(), indent=2))
    for resource, reason in taken.unknown.items():
        click.echo(f"warning: {resource} are unknown: {reason}", err=True)
