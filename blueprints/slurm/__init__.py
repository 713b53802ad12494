"""The blueprint of a Slurm site."""
