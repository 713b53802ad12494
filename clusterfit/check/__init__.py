"""Says why a job will not run on a cluster, before it is submitted."""

from clusterfit.check.engine import check_objects, check_paths, check_texts
from clusterfit.check.report import Report
from clusterfit.findings import Finding, Unchecked

__all__ = ["Finding", "Report", "Unchecked", "check_objects", "check_paths", "check_texts"]
