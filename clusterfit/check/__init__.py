"""Says why a job will not run on a cluster, before it is submitted."""

from clusterfit.check.engine import check_paths
from clusterfit.check.findings import Finding, Unchecked
from clusterfit.check.report import Report

__all__ = ["Finding", "Report", "Unchecked", "check_paths"]
