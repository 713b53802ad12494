"""The numbers of cores over which the first Trainium can run collectives."""

from collections.abc import Iterator

from blueprints.catalog.quantities import NEURON, NEURON_CORE
from clusterfit.check.context import Context
from clusterfit.check.rules.runtime.hardware import neuron_cores, pools_of
from clusterfit.findings import Result, Rule
from clusterfit.launch.launchers import torchrun
from clusterfit.launch.processes import JobLaunch

_BELOW_A_NODE = (1, 2, 8, 16)
_NODE = 32


def check(job: JobLaunch, context: Context) -> Iterator[Result]:
    for process in job.processes:
        if process.accelerator not in (NEURON, NEURON_CORE):
            continue
        for launcher in process.launch.launchers:
            each, (least, most) = launcher.processes(), launcher.size_range or (0, 0)
            setting = launcher.per_node
            if launcher.name != torchrun.NAME or launcher.command.conditional or setting is None:
                continue
            # More processes than cores is a fault of its own.
            if not each or not least or each > (neuron_cores(process, context) or each):
                continue
            nodes = least if least == most else process.pods.total or most
            pools = pools_of(process, context)
            on_trn1 = pools and all(pool.machine_type.startswith("trn1") for pool in pools)
            if on_trn1 and nodes * each % _NODE and nodes * each not in _BELOW_A_NODE:
                yield NEURON_WORLD_SIZE.error(
                    launcher.line_of(setting),
                    f"torchrun starts {nodes * each} processes ({nodes} x {each}), but collectives "
                    f"on {pools[0].machine_type} need 1, 2, 8, 16 or a multiple of {_NODE}",
                    f"pass --nproc_per_node={_NODE}" + (", 16, 8 or 2" if nodes == 1 else ""),
                )


NEURON_WORLD_SIZE = Rule(
    "neuron-world-size",
    "On trn1, the Neuron runtime loads collectives only for 1, 2, 8, 16 or a multiple of 32 cores.",
    "Start 32 processes on each node.",
    "https://github.com/huggingface/optimum-neuron/issues/619",
)
