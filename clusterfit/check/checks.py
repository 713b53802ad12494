"""A check: code that looks at one job, and reports under any of the rules."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from clusterfit.check.context import Context
from clusterfit.findings import Result
from clusterfit.kubernetes.workload import VertexJob, Workload


class Check(NamedTuple):
    """The function to call for each sort of input. A module lists its checks in `CHECKS`.

    `script` and `dockerfile` are given the file's text, and are called only where there is no
    cluster. A check with `needs_cluster=False` also runs there, with a cluster of which nothing is
    known. A result has an empty `file`, unless its line is in another file than the job.
    """

    workload: Callable[[Workload, Context], Iterable[Result]] | None = None
    vertex: Callable[[VertexJob, Context], Iterable[Result]] | None = None
    script: Callable[[str, Context], Iterable[Result]] | None = None
    dockerfile: Callable[[str, Context], Iterable[Result]] | None = None
    needs_cluster: bool = True
