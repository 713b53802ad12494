"""The numbers of cores over which the first Trainium can run collectives."""

from collections.abc import Iterator

from blueprints.catalog.quantities import NEURON, NEURON_CORE
from clusterfit.check.context import Context
from clusterfit.check.rules.runtime.hardware import pools_of
from clusterfit.findings import Result, Rule
from clusterfit.kubernetes.workload import Workload
from clusterfit.launch.processes import processes

_BELOW_A_NODE = (1, 2, 8, 16)
_NODE = 32


def _check(workload: Workload, context: Context) -> Iterator[Result]:
    for process in processes(workload):
        if process.accelerator not in (NEURON, NEURON_CORE):
            continue
        for run in process.launch.torchruns:
            each, (least, most) = run.processes(), run.nodes or (0, 0)
            if not each or not least or run.command.conditional:
                continue
            nodes = least if least == most else process.pods.total or most
            pools = pools_of(process, context)
            on_trn1 = pools and all(pool.machine_type.startswith("trn1") for pool in pools)
            if on_trn1 and nodes * each % _NODE and nodes * each not in _BELOW_A_NODE:
                yield NEURON_WORLD_SIZE.error(
                    run.nproc_per_node.line if run.nproc_per_node else run.line,
                    f"torchrun starts {nodes * each} processes ({nodes} x {each}), but collectives "
                    f"on {pools[0].machine_type} need 1, 2, 8, 16 or a multiple of {_NODE}",
                    f"pass --nproc_per_node={_NODE}" + (", 16, 8 or 2" if nodes == 1 else ""),
                )


NEURON_WORLD_SIZE = Rule(
    "neuron-world-size",
    "On trn1, the Neuron runtime loads collectives only for 1, 2, 8, 16 or a multiple of 32 cores.",
    "Start 32 processes on each node.",
    "https://github.com/huggingface/optimum-neuron/issues/619",
    check=_check,
)
