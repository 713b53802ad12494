"""`clusterfit preflight`."""

import sys

import click

from blueprints.eks.blueprint import EksBlueprint
from blueprints.gke.blueprint import TpuBlueprint
from clusterfit.commands.arguments import complete_stack
from clusterfit.errors import InputError
from clusterfit.preflight.checks import CannotAsk, Check
from clusterfit.preflight.report import as_json, as_text
from clusterfit.sources.stacks import Stack, load_stack


@click.command()
@click.argument("stack", shell_complete=complete_stack)
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json"]),
    default="text",
    show_default=True,
    help="How the answers are printed.",
)
@click.option(
    "--allow-unknown", is_flag=True, help="Exit with 0 even if some calls were denied or failed."
)
def preflight(stack: str, form: str, allow_unknown: bool) -> None:
    """Ask the cloud, read-only, whether a stack can be deployed.

    STACK is a name in stacks/ or a blueprint's path. Exit status: 0 nothing is in the way,
    1 a check failed or its answer is unknown, 2 the stack or the credentials cannot be used.

    \b
    Example:
      clusterfit preflight trainium
      AWS_PROFILE=research clusterfit preflight p5 --format json
    """
    loaded = load_stack(stack)
    answers = []
    try:
        checks = _checks(loaded)
        for number, check in enumerate(checks, 1):
            click.echo(f"[{number}/{len(checks)}] {check.id}: {check.subject}", err=True)
            answers.append((check, check.answer()))
    except CannotAsk as error:
        click.echo(f"error: {error}", err=True)
        sys.exit(2)
    click.echo(as_json(loaded.name, answers) if form == "json" else as_text(answers))
    blocking = {"fail"} if allow_unknown else {"fail", "unknown"}
    sys.exit(int(any(answer.status in blocking for _, answer in answers)))


def _checks(stack: Stack) -> list[Check]:
    blueprint = stack.declared()
    if isinstance(blueprint, EksBlueprint):
        from clusterfit.preflight import aws

        return aws.checks(blueprint)
    if not isinstance(blueprint, TpuBlueprint):
        fix = "try a script on the site with `sbatch --test-only`"
        raise InputError("a Slurm site has no cloud to ask", fix, stack.file)
    try:
        from clusterfit.preflight import google
    except ModuleNotFoundError:
        extra = "install clusterfit with its extra, as clusterfit[google]"
        raise CannotAsk(f"Google's client library is not installed; {extra}") from None
    return google.checks(blueprint)
