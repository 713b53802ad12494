"""Blueprints for Amazon EKS."""

from collections.abc import Iterator, Sequence
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from blueprints.cluster import Pool
from blueprints.ec2_hardware import CATALOG, InstanceType, instance_type
from blueprints.ec2_pools import Ec2Pool, system_pool
from blueprints.examples import gpu, neuron
from blueprints.faults import Fault, choose_from, quoted
from blueprints.jobs import Job
from blueprints.kubernetes import KubernetesBlueprint, NodePools
from blueprints.model import ByKind, Many
from blueprints.names import DNS_LABEL_LIMIT, DerivedName, duplicates, shaped
from blueprints.volumes import FsxScratch, FsxVolume, S3Volume


class EksBlueprint(KubernetesBlueprint):
    platform = "eks"
    accelerator: ClassVar[str]

    region: Annotated[
        str, shaped(r"[a-z]{2,4}(-[a-z]+)+-\d+", "an AWS region", "write it like us-west-2")
    ] = Field(description="The AWS region.")
    kubernetes_version: Annotated[
        str, shaped(r"1\.\d\d", "a Kubernetes version", 'write it like "1.35", in quotes')
    ] = Field(description="Required, so that upgrading this library never upgrades a cluster.")
    pools: Many[Ec2Pool] = Field(description="The accelerator pools.")
    volumes: Many[
        Annotated[FsxVolume | FsxScratch | S3Volume, ByKind(FsxVolume, FsxScratch, S3Volume)]
    ] = Field((), description="Storage that jobs can mount.")
    instance_types: Many[InstanceType] = Field(
        (), description="Types that the catalog lacks. One of the same name replaces the catalog's."
    )

    def hardware(self, pool: Ec2Pool) -> InstanceType:
        own = {declared.name: declared for declared in self.instance_types}
        return own.get(pool.instance_type) or instance_type(pool.instance_type)

    def _known_types(self) -> dict[str, str]:
        """For each type's name, its kind of accelerator."""
        catalog = {name: row[0] for name, row in CATALOG.items()}
        return catalog | {own.name: own.accelerator for own in self.instance_types}

    def _pool_names(self) -> list[str]:
        return [pool.name for pool in self.pools]

    def _node_pools(self) -> NodePools:
        known = self._known_types()
        return {
            pool.name: (pool.resolve(self.hardware(pool), self.region),)
            for pool in self.pools
            if known.get(pool.instance_type) == self.accelerator
        }

    def _system_pool(self) -> Pool:
        return system_pool(self.region)

    def _derived_names(self) -> Iterator[DerivedName]:
        yield from super()._derived_names()
        for index, pool in enumerate(self.pools):
            yield DerivedName(("pools", index, "name"), "node group", pool.name, DNS_LABEL_LIMIT)

    def _faults(self) -> Iterator[Fault]:
        yield from duplicates("instance_types", (own.name for own in self.instance_types))
        for index, pool in enumerate(self.pools):
            yield from (fault.under("pools", index) for fault in self._pool_faults(pool))
        yield from super()._faults()

    def _pool_faults(self, pool: Ec2Pool) -> Iterator[Fault]:
        known, name = self._known_types(), pool.instance_type
        if name not in known:
            ours = [other for other, kind in known.items() if kind == self.accelerator]
            fix = f"{choose_from(name, ours)}, or declare the type in instance_types"
            yield Fault(("instance_type",), f"unknown instance type {quoted(name)}", fix)
        elif known[name] != self.accelerator:
            other = P5Blueprint if known[name] == P5Blueprint.accelerator else TrainiumBlueprint
            cause = f"{name} is not a type for {type(self).__name__}"
            yield Fault(("instance_type",), cause, f"put this pool in a {other.__name__}")


class TrainiumBlueprint(EksBlueprint):
    """An EKS cluster of AWS Trainium nodes."""

    accelerator = "neuron"

    kind: Literal["trainium"] = Field("trainium", description="Names this class in a file.")
    jobs: Many[Annotated[Job, ByKind(Job, *neuron.KINDS, default=Job)]] | None = Field(
        None, description="Left out, the standard examples."
    )

    def _examples(self, pools: Sequence[Pool], nodes: int) -> Sequence[Job]:
        return neuron.standard(pools[0], nodes)


class P5Blueprint(EksBlueprint):
    """An EKS cluster of NVIDIA GPU nodes, joined by EFA."""

    accelerator = "nvidia"

    kind: Literal["p5"] = Field("p5", description="Names this class in a file.")
    jobs: Many[Annotated[Job, ByKind(Job, *gpu.KINDS, default=Job)]] | None = Field(
        None, description="Left out, the standard examples."
    )

    def _examples(self, pools: Sequence[Pool], nodes: int) -> Sequence[Job]:
        return gpu.standard(pools[0], nodes)
