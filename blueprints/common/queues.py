"""Queues: who may use how much of the cluster."""

from collections.abc import Iterator

from pydantic import Field

from blueprints.validation.faults import Fault, quoted
from blueprints.validation.model import Many, Model
from blueprints.validation.names import Name, Text


class Queue(Model):
    """A queue of the scheduler, with a namespace for its jobs."""

    name: Name = Field(description="What jobs name as their queue.")
    namespace: Name | None = Field(
        default=None, description="Where its jobs run. Left out, its name."
    )
    weight: int = Field(default=1, ge=1, le=65535, description="Its share when queues compete.")
    max_accelerators: int | None = Field(
        default=None,
        ge=1,
        description="The most chips (never cores) that it may hold in all pools. Left out, all.",
    )
    members: Many[Text] = Field(
        default=(),
        description="Who may submit jobs in its namespace, and nowhere else: IAM role or user "
        "ARNs on AWS, and `user:`, `group:` or `serviceAccount:` addresses on Google.",
    )

    @property
    def job_namespace(self) -> str:
        return self.namespace or self.name

    def _faults(self) -> Iterator[Fault]:
        if self.job_namespace.startswith("kube-") or self.job_namespace in ADD_ON_NAMESPACES:
            cause = f"the namespace {quoted(self.job_namespace)} is kept for the cluster itself"
            yield Fault(("namespace",), cause, "set namespace to another name")


NAMESPACE_OF = {
    "volcano": "volcano-system",
    "kueue": "kueue-system",
    "jobset": "jobset-system",
    "pytorchjob": "kubeflow",
}
ADD_ON_NAMESPACES = frozenset(NAMESPACE_OF.values())
