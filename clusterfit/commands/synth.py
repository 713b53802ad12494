"""`clusterfit synth`."""

import shlex
from pathlib import Path

import click

from blueprints.slurm import SlurmBlueprint
from clusterfit.commands.arguments import complete_stack
from clusterfit.errors import InputError, InputErrors
from clusterfit.stacks import Stack, load_stack, project_root, stack_files
from clusterfit.synthesis import synthesize
from generators.jobs.runbook import kubeconfig_command
from generators.jobs.stack import RUNBOOK


@click.command()
@click.argument("stacks", metavar="[STACK]...", nargs=-1, shell_complete=complete_stack)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    envvar="CDKTF_OUTDIR",
    help="The output folder. Left out, CDKTF_OUTDIR, then cdktf.out in the project's root.",
)
@click.option(
    "--engine",
    type=click.Choice(["cdktf", "cdktn"]),
    default="cdktf",
    show_default=True,
    help="The library whose constructs your `extend` functions use.",
)
def synth(stacks: tuple[str, ...], out: Path | None, engine: str) -> None:
    """Write stacks' Terraform, jobs and runbooks.

    STACK is a name in stacks/, or the path of a .py, .yaml or .json blueprint. With none, every
    stack in stacks/ is written.

    \b
    Example:
      clusterfit synth trainium
    """
    root = project_root()
    out = out or (Path("cdktf.out") if root == Path.cwd() else root / "cdktf.out")
    loaded = _load(list(dict.fromkeys(stacks)) or [str(path) for path in stack_files()])
    synthesize(loaded, out, root, engine, keep_others=bool(stacks))
    click.echo("\n\n".join(_next_commands(stack, out, engine) for stack in loaded))


def _load(wanted: list[str]) -> list[Stack]:
    if not wanted:
        fix = "give a blueprint's path, or start with `clusterfit init`"
        raise InputError("there is no stack in stacks/", fix)
    loaded, errors = [], []
    for each in wanted:
        try:
            loaded.append(load_stack(each))
        except InputError as error:
            errors.append(error)
    if errors:
        raise InputErrors(errors)
    return loaded


def _next_commands(stack: Stack, out: Path, engine: str) -> str:
    blueprint, jobs = stack.declared(), out / "jobs" / stack.name
    first = [placed.job.name for placed in stack.cluster.jobs[:1]]
    if isinstance(blueprint, SlurmBlueprint):
        commands = []  # They are run on the site, and the runbook has them.
    else:
        commands = [
            shlex.join([engine, "deploy", stack.name, *_deploy_options(stack, out)]),
            kubeconfig_command(blueprint),
            *(shlex.join(["kubectl", "apply", "-f", f"{jobs / name}.yaml"]) for name in first),
        ]
    heading = f"Wrote {stack.name}. Its runbook is {jobs / RUNBOOK}."
    return "\n  ".join([f"{heading} Next:" if commands else heading, *commands])


def _deploy_options(stack: Stack, out: Path) -> list[str]:
    """The CLI synthesizes stacks/ afresh, so a blueprint from elsewhere must be named to it."""
    if Path(stack.file).resolve() in {path.resolve() for path in stack_files()}:
        return []
    return ["--app", shlex.join(["clusterfit", "synth", stack.file]), "--output", str(out)]
