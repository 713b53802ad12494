"""Example jobs, your own declared jobs, and their runbook. Nothing here starts Node."""

from generators.jobs.stack import write_jobs

__all__ = ["write_jobs"]
