"""Sends jobs to a cluster or a Slurm site, and says what becomes of them."""
