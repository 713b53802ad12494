"""What a cluster is: typed blueprints, their pools, queues, volumes and jobs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from blueprints.capacity import CapacityBlock, OnDemand, Reservation, Spot
    from blueprints.ec2_hardware import InstanceType
    from blueprints.ec2_network import AwsNetwork
    from blueprints.ec2_pools import Ec2Pool, Taint
    from blueprints.eks import P5Blueprint, TrainiumBlueprint
    from blueprints.examples.fuji import AxlearnFuji
    from blueprints.examples.gpu import LlamaFsdp, NcclAllReduce
    from blueprints.examples.neuron import BertPretrain, NeuronSmoke
    from blueprints.examples.slurm import StreamingTrain
    from blueprints.examples.tpu import JaxMultislice, JaxSmoke, TorchXlaTrain
    from blueprints.existing import Existing
    from blueprints.jobs import Job
    from blueprints.queues import Queue
    from blueprints.slurm import SlurmBlueprint
    from blueprints.slurm_partitions import Partition
    from blueprints.state import GcsState, LocalState, S3State
    from blueprints.tpu import TpuBlueprint
    from blueprints.tpu_network import GoogleNetwork
    from blueprints.tpu_pools import TpuPool
    from blueprints.volumes import FsxScratch, FsxVolume, GcsVolume, S3Volume

__all__ = [
    "AwsNetwork",
    "AxlearnFuji",
    "BertPretrain",
    "CapacityBlock",
    "Ec2Pool",
    "Existing",
    "FsxScratch",
    "FsxVolume",
    "GcsState",
    "GcsVolume",
    "GoogleNetwork",
    "InstanceType",
    "JaxMultislice",
    "JaxSmoke",
    "Job",
    "LlamaFsdp",
    "LocalState",
    "NcclAllReduce",
    "NeuronSmoke",
    "OnDemand",
    "P5Blueprint",
    "Partition",
    "Queue",
    "Reservation",
    "S3State",
    "S3Volume",
    "SlurmBlueprint",
    "Spot",
    "StreamingTrain",
    "Taint",
    "TorchXlaTrain",
    "TpuBlueprint",
    "TpuPool",
    "TrainiumBlueprint",
]

# A class is imported when it is first named, so that a stack pays only for its own platform.
_MODULES = {
    "capacity": "CapacityBlock OnDemand Reservation Spot",
    "ec2_hardware": "InstanceType",
    "ec2_network": "AwsNetwork",
    "ec2_pools": "Ec2Pool Taint",
    "eks": "P5Blueprint TrainiumBlueprint",
    "examples.fuji": "AxlearnFuji",
    "examples.gpu": "LlamaFsdp NcclAllReduce",
    "examples.neuron": "BertPretrain NeuronSmoke",
    "examples.slurm": "StreamingTrain",
    "examples.tpu": "JaxMultislice JaxSmoke TorchXlaTrain",
    "existing": "Existing",
    "jobs": "Job",
    "queues": "Queue",
    "slurm": "SlurmBlueprint",
    "slurm_partitions": "Partition",
    "state": "GcsState LocalState S3State",
    "tpu": "TpuBlueprint",
    "tpu_network": "GoogleNetwork",
    "tpu_pools": "TpuPool",
    "volumes": "FsxScratch FsxVolume GcsVolume S3Volume",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _MODULES.items():
            if name in names.split():
                return getattr(import_module(f"blueprints.{module}"), name)
        raise AttributeError(f"module 'blueprints' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
