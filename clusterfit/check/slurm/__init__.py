"""Holds an sbatch script against a Slurm site, without ever running it.

`script` has the checks, and is imported only for a script: it would slow every other run.
"""

from collections.abc import Iterable

from clusterfit.check.checks import Check
from clusterfit.check.context import Context
from clusterfit.check.slurm.rules import RULES
from clusterfit.findings import Result


def _lint(text: str, context: Context) -> Iterable[Result]:
    from clusterfit.check.slurm.script import lint_script

    return lint_script(text, context)


CHECKS = (Check(script=_lint, needs_cluster=False),)

__all__ = ["CHECKS", "RULES"]
