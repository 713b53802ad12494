"""EC2 instance types, and what a node of each offers to pods.

Sources, read in August 2026: aws/karpenter-provider-aws (instance-types.md, and
zz_generated.vpclimits.go for cards), awslabs/amazon-eks-ami (instance-info.jsonl for pods, and
the kubelet's reservations in nodeadm), and eksctl (instance_types.go for Capacity Blocks).
"""

from collections.abc import Iterator
from functools import cache
from typing import Annotated, Literal

from pydantic import Field

from blueprints.catalog.hardware import Hardware
from blueprints.catalog.quantities import (
    CPU,
    EFA,
    GPU,
    HUGEPAGES,
    MEMORY,
    MIB,
    NEURON,
    NEURON_CORE,
    PODS,
    STORAGE,
)
from blueprints.validation.faults import Fault
from blueprints.validation.model import Model
from blueprints.validation.names import shaped

ROOT_DISK_GIB = 500


class InstanceType(Model):
    """An EC2 instance type. Declare one to use a type that the catalog lacks."""

    name: Annotated[
        str, shaped(r"[a-z][-a-z0-9]*\.[-a-z0-9]+", "an instance type", "write it like p5.48xlarge")
    ] = Field(description="EC2's name for it.")
    accelerator: Literal["nvidia", "neuron"] = Field(description="Chooses the AMI and plugin.")
    chips: int = Field(ge=1, description="GPUs or Neuron chips.")
    chip_memory_mib: int = Field(ge=1, description="The memory of one chip.")
    cores_per_chip: int = Field(
        default=1, ge=1, description="Processes that training starts on a chip."
    )
    vcpus: int = Field(ge=4, description="Advertised vCPUs.")
    memory_mib: int = Field(ge=8192, description="Advertised memory.")
    efa_devices: int = Field(default=0, ge=0, description="EFA devices. Left out, none.")
    network_cards: int | None = Field(
        default=None,
        ge=1,
        description="Left out, one for each EFA device. If more, the first lack EFA.",
    )
    nvme_gb: int = Field(default=0, ge=0, description="Local NVMe in all. Left out, none.")
    max_pods: int = Field(default=110, ge=1, description="The most pods that the kubelet takes.")
    capacity_blocks: bool = Field(default=True, description="Whether Capacity Blocks offer it.")

    @property
    def resource(self) -> str:
        return GPU if self.accelerator == "nvidia" else NEURON

    @property
    def cards(self) -> int:
        return self.network_cards or max(self.efa_devices, 1)

    @property
    def processes(self) -> int:
        return self.chips * self.cores_per_chip

    @property
    def facts(self) -> Hardware:
        return Hardware(self.chip_memory_mib, "efa" if self.efa_devices else None)

    def allocatable(self) -> dict[str, int]:
        offered = host_allocatable(self.vcpus, self.memory_mib, self.max_pods, self._disk_bytes())
        offered[self.resource] = self.chips
        if self.accelerator == "neuron":
            offered[NEURON_CORE] = self.processes
        if self.efa_devices:
            # The EFA installer sets these aside. This is the least that AWS's examples ask for.
            offered |= {EFA: self.efa_devices, HUGEPAGES: 5120 * MIB}
        return offered

    def ceilings(self) -> dict[str, int]:
        most = {MEMORY: self.memory_mib * MIB, STORAGE: self._disk_bytes()}
        return {**most, HUGEPAGES: self.memory_mib * MIB} if self.efa_devices else most

    def _disk_bytes(self) -> int:
        return self.nvme_gb * 10**9 or ROOT_DISK_GIB * 2**30

    def _faults(self) -> Iterator[Fault]:
        if self.efa_devices > self.cards:
            cause = f"{self.efa_devices} EFA devices need as many cards, not {self.cards}"
            yield Fault(("network_cards",), cause, "leave network_cards out, or raise it")


def host_allocatable(vcpus: int, memory_mib: int, max_pods: int, disk_bytes: int) -> dict[str, int]:
    """What the EKS AMI's kubelet leaves. Memory is Karpenter's estimate, which is a little low."""
    reserved_cpu = 80 + (vcpus - 4) * 5 // 2
    reserved_mib = 11 * max_pods + 255 + 100
    return {
        CPU: vcpus * 1000 - reserved_cpu,
        MEMORY: (memory_mib * 925 // 1000 - reserved_mib) * MIB,
        STORAGE: disk_bytes * 85 // 100 // 2**30 * 2**30,
        PODS: max_pods,
    }


_COLUMNS = (
    "accelerator chips chip_memory_mib cores_per_chip vcpus memory_mib "
    "efa_devices network_cards nvme_gb max_pods capacity_blocks"
)
# Trainium2 has 8 physical cores a chip, which the default logical configuration pairs into 4.
CATALOG = {
    "trn1.2xlarge":     ("neuron",  1,  32768, 2,   8,   32768,  0,  1,   474,  58, False),
    "trn1.32xlarge":    ("neuron", 16,  32768, 2, 128,  524288,  8,  8,  7600, 247, True),
    "trn1n.32xlarge":   ("neuron", 16,  32768, 2, 128,  524288, 16, 16,  7600, 247, False),
    "trn2.3xlarge":     ("neuron",  1,  98304, 4,  12,  131072,  1,  1,   470,  30, True),
    "trn2.48xlarge":    ("neuron", 16,  98304, 4, 192, 2097152, 16, 16,  7600, 100, True),
    "p4d.24xlarge":     ("nvidia",  8,  40960, 1,  96, 1179648,  4,  4,  8000, 737, True),
    "p4de.24xlarge":    ("nvidia",  8,  81920, 1,  96, 1179648,  4,  4,  8000, 737, True),
    "p5.4xlarge":       ("nvidia",  1,  81920, 1,  16,  262144,  1,  1,  3800, 118, True),
    "p5.48xlarge":      ("nvidia",  8,  81920, 1, 192, 2097152, 32, 32, 30400, 100, True),
    "p5e.48xlarge":     ("nvidia",  8, 144384, 1, 192, 2097152, 32, 32, 30400, 100, True),
    "p5en.48xlarge":    ("nvidia",  8, 144384, 1, 192, 2097152, 16, 16, 30400, 198, True),
    "p6-b200.48xlarge": ("nvidia",  8, 183359, 1, 192, 2097152,  8,  8, 30400, 198, True),
    "p6-b300.48xlarge": ("nvidia",  8, 275040, 1, 192, 4194304, 16, 17, 30400, 198, True),
}  # fmt: skip


@cache
def instance_type(name: str) -> InstanceType:
    columns = dict(zip(_COLUMNS.split(), CATALOG[name], strict=True))
    return InstanceType.model_validate({"name": name, **columns})
