"""An upstream Helm chart at a pinned version."""

from typing import NamedTuple


class Chart(NamedTuple):
    release: str
    """Names the release and its Terraform address, and is its key in `helm_values`."""
    repository: str
    name: str
    version: str
    namespace: str = "kube-system"
