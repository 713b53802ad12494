"""Example jobs, your own declared jobs, and their runbook. Nothing here starts Node."""

from generators.jobs.stack import write_jobs
from generators.jobs.tpu import export_job
from generators.jobs.tpu.elsewhere import ExportError

__all__ = ["ExportError", "export_job", "write_jobs"]
