"""Slurm sites, from slurm.conf and from what Slurm's own commands print."""
