"""Holds an sbatch script against a Slurm site, without ever running it."""

from clusterfit.check.slurm.rules import RULES
from clusterfit.check.slurm.script import check_script

__all__ = ["RULES", "check_script"]
