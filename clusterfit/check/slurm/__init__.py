"""Holds an sbatch script against a Slurm site, without ever running it."""

from clusterfit.check.checks import Check
from clusterfit.check.slurm.rules import RULES
from clusterfit.check.slurm.script import check_script, lint_script

CHECKS = (Check(script=lint_script, needs_cluster=False),)

__all__ = ["CHECKS", "RULES", "check_script"]
