"""The blueprint for TPUs on Google Kubernetes Engine."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

from pydantic import Field

from blueprints.common.jobs import Job
from blueprints.common.state import S3State
from blueprints.common.volumes import GcsVolume
from blueprints.examples import tpu as examples
from blueprints.gke.network import GoogleNetwork
from blueprints.gke.tpu_pools import TpuPool, region_of, system_pool
from blueprints.kubernetes import KubernetesBlueprint, NodePools
from blueprints.resolved.cluster import Pool
from blueprints.validation.faults import Fault, Place, quoted
from blueprints.validation.model import ByKind, Many
from blueprints.validation.names import DerivedName, shaped

_ACCOUNT_LIMIT = 30
_NODE_POOL_LIMIT = 39
_LABEL_LIMIT = 63
_PRINCIPAL = r"(user|group|serviceAccount):[-\w.+'%]+@[-\w.]+"


class TpuBlueprint(KubernetesBlueprint):
    """A GKE cluster of TPU slices."""

    platform = "gke"
    example_kinds = examples.KINDS

    kind: Literal["tpu"] = Field(default="tpu", description="Names this class in a file.")
    project: (
        Annotated[
            str,
            shaped(
                r"([-a-z0-9.]+:)?[a-z][-a-z0-9]{4,28}[a-z0-9]",
                "a project id",
                "give the id, such as my-project-123, not the project's name or number",
            ),
        ]
        | None
    ) = Field(
        default=None, description="The project's id. Left out, `GOOGLE_PROJECT` when you deploy."
    )
    zone: Annotated[
        str, shaped(r"[a-z]+-[a-z]+\d+-[a-z][a-z0-9]*", "a zone", "write it like us-east5-b")
    ] = Field(description="The zone of all nodes. The control plane spans its region.")
    pools: Many[TpuPool] = Field(description="The TPU pools.")
    jobs: Many[Annotated[Job, ByKind(Job, *examples.KINDS, default=Job)]] | None = Field(
        default=None, description="Left out, the standard examples."
    )
    volumes: Many[Annotated[GcsVolume, ByKind(GcsVolume)]] = Field(
        default=(), description="Storage that jobs can mount."
    )
    network: GoogleNetwork = Field(
        default_factory=lambda: GoogleNetwork(),
        description="Left out, a new VPC, and an API that any address can reach.",
    )
    rbac_group: (
        Annotated[
            str,
            shaped(
                r"gke-security-groups@[-\w.]+",
                "a group that GKE accepts",
                "write it like gke-security-groups@example.com",
            ),
        ]
        | None
    ) = Field(
        default=None,
        description="Your `gke-security-groups@DOMAIN` group. GKE knows a `group:` among admins "
        "and members only if it belongs to this one.",
    )

    @property
    def region(self) -> str:
        return region_of(self.zone)

    @property
    def node_account_id(self) -> str:
        return f"{self.name}-nodes"

    def _pool_names(self) -> list[str]:
        return [pool.name for pool in self.pools]

    def _node_pools(self) -> NodePools:
        return {pool.name: pool.resolve(self.name, self.zone) for pool in self.pools}

    def _system_pool(self) -> Pool:
        return system_pool(self.zone)

    def _derived_names(self) -> Iterator[DerivedName]:
        yield from super()._derived_names()
        yield DerivedName(("name",), "node account", self.node_account_id, _ACCOUNT_LIMIT)
        for index, pool in enumerate(self.pools):
            last = pool.node_pool_names[-1]
            yield DerivedName(("pools", index, "name"), "node pool", last, _NODE_POOL_LIMIT)

    def _faults(self) -> Iterator[Fault]:
        yield from super()._faults()
        yield from self._node_pool_clashes()
        yield from self._principal_faults()
        yield from self._network_faults()
        for key, value in self.tags.items():
            yield from _label_faults(key, value)
        if isinstance(self.state, S3State) and self.state.region is None:
            cause = "a cluster on Google has no AWS region for the state's bucket"
            yield Fault(("state", "region"), cause, "set region, or use GcsState")

    def _node_pool_clashes(self) -> Iterator[Fault]:
        for index, pool in enumerate(self.pools):
            for other in self.pools:
                # Any number is refused, so that adding slices later never forces a new name.
                numbered = re.fullmatch(rf"{other.name}-(0|[1-9]\d*)", pool.name)
                if numbered and other.shape.hosts > 1 and pool.shape.hosts == 1:
                    cause = f"{quoted(pool.name)} names a slice of pool {quoted(other.name)}"
                    yield Fault(("pools", index, "name"), cause, "choose another name")

    def _principal_faults(self) -> Iterator[Fault]:
        lists: list[tuple[Place, Sequence[str]]] = [(("admins",), self.admins)]
        lists += [(("queues", i, "members"), queue.members) for i, queue in enumerate(self.queues)]
        for place, principals in lists:
            for index, principal in enumerate(principals):
                if not re.fullmatch(_PRINCIPAL, principal, re.ASCII):
                    cause = f"{quoted(principal)} is not a Google principal"
                    fix = "write user:ADDRESS, group:ADDRESS or serviceAccount:ADDRESS"
                    yield Fault((*place, index), cause, fix)
                elif principal.startswith("group:") and not self.rbac_group:
                    parent = f"gke-security-groups@{principal.partition('@')[2]}"
                    fix = f"add the group to {parent}, and set rbac_group to {quoted(parent)}"
                    yield Fault((*place, index), "GKE knows no groups without rbac_group", fix)

    def _network_faults(self) -> Iterator[Fault]:
        found = re.search("/regions/([^/]+)/", self.network.subnetwork or "")
        if found and found[1] != self.region:
            cause = f"the subnetwork is in {found[1]}, and the zone is in {self.region}"
            yield Fault(("network", "subnetwork"), cause, f"use a subnetwork in {self.region}")


def _as_label(text: str) -> str:
    return re.sub(r"[^-\w]", "-", text.lower())[:_LABEL_LIMIT]


def _label_faults(key: str, value: str) -> Iterator[Fault]:
    rule = f"at most {_LABEL_LIMIT} lower-case letters, digits, - and _"
    if not key[:1].isalpha() or key != _as_label(key):
        cause = f"{quoted(key)} is not a Google label key, which is {rule}, starting with a letter"
        fix = f"write {quoted(_as_label(key))}" if key[:1].isalpha() else "start it with a letter"
        yield Fault(("tags", key), cause, fix)
    if value != _as_label(value):
        cause = f"{quoted(value)} is not a Google label value, which is {rule}"
        yield Fault(("tags", key), cause, f"write {quoted(_as_label(value))}")
