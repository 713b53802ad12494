"""Example jobs, your own declared jobs, and their runbook. Nothing here starts Node."""

from generators.jobs.exports.standalone import ExportError
from generators.jobs.gke import export_job
from generators.jobs.stack import write_jobs

__all__ = ["ExportError", "export_job", "write_jobs"]
