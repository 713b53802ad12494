"""Every kind of blueprint."""

from blueprints.eks import P5Blueprint, TrainiumBlueprint
from blueprints.model import ByKind
from blueprints.slurm import SlurmBlueprint
from blueprints.tpu import TpuBlueprint

Blueprint = TrainiumBlueprint | P5Blueprint | TpuBlueprint | SlurmBlueprint
BY_KIND = ByKind(TrainiumBlueprint, P5Blueprint, TpuBlueprint, SlurmBlueprint)
