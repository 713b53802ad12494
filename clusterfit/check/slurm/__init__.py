"""Holds an sbatch script against a Slurm site, without ever running it.

`script` has the checks, and is imported only for a script: it would slow every other run.
"""

from collections.abc import Iterable, Mapping
from types import MappingProxyType

from blueprints.resolved.site import Site
from clusterfit.check.checks import Check
from clusterfit.check.context import Context
from clusterfit.check.slurm.rules import RULES
from clusterfit.findings import Result


def check_script(
    text: str,
    site: Site | None,
    stack: str,
    *,
    scripts: Mapping[str, str] = MappingProxyType({}),
    jaxlib: str | None = None,
) -> list[Result]:
    """As `script.check_script`."""
    from clusterfit.check.slurm import script

    return script.check_script(text, site, stack, scripts=scripts, jaxlib=jaxlib)


def _lint(text: str, context: Context) -> Iterable[Result]:
    from clusterfit.check.slurm.script import lint_script

    return lint_script(text, context)


CHECKS = (Check(script=_lint, needs_cluster=False),)

__all__ = ["CHECKS", "RULES", "check_script"]
