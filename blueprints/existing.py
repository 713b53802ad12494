"""What is in a cluster by other means than its stack."""

from collections.abc import Iterable

from pydantic import Field

from blueprints.cluster import ANY_NAMESPACE
from blueprints.model import Many, Model
from blueprints.names import Text


class Existing(Model):
    """Objects that the stack does not make, and that `check` should count as there."""

    namespaces: Many[Text] = Field((), description="Namespaces. The stack will not make these.")
    claims: Many[Text] = Field((), description="Claims, as `NAMESPACE/NAME`, or `NAME` for any.")
    service_accounts: Many[Text] = Field((), description="Service accounts, written like claims.")
    queues: Many[Text] = Field((), description="The scheduler's queues, written like claims.")
    kinds: Many[Text] = Field((), description="Job kinds, as `MPIJob` or `kubeflow.org/MPIJob`.")
    priority_classes: Many[Text] = Field((), description="Priority classes, Kueue's too.")


def namespaced(names: Iterable[str]) -> list[tuple[str, str]]:
    parts = (name.rpartition("/") for name in names)
    return [(namespace or ANY_NAMESPACE, name) for namespace, _, name in parts]
