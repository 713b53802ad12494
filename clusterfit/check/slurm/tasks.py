"""Whether srun's tasks, and the threads of their ranks, agree with the allocation."""

import re
from collections.abc import Iterator

from clusterfit.check.rules.gang import GANG_TOO_LARGE
from clusterfit.check.rules.runtime import unread
from clusterfit.check.rules.runtime.world_size import WORLD_SIZE
from clusterfit.check.slurm.rules import THREADS_OVERSUBSCRIBED
from clusterfit.check.slurm.steps import SlurmStep
from clusterfit.findings import Result, Unchecked
from clusterfit.launch.launchers import jax, main_program
from clusterfit.launch.programs import Launch
from clusterfit.launch.steps import counted

_THREADS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_USES_JAX = re.compile(r"\bjax|jax\b|maxtext", re.IGNORECASE)
_CHOOSES_DEVICES = re.compile(r"local_device_ids|_VISIBLE_DEVICES", re.IGNORECASE)


def task_faults(step: SlurmStep) -> Iterator[Result]:
    tasks, grant, launcher = step.tasks, step.grant, step.launcher
    if not grant.nodes:
        return
    if tasks.nodes and tasks.nodes > grant.nodes:
        # A script that names no number of nodes may be given one on sbatch's command line.
        certain = "nodes" in grant.request and not step.command.conditional
        yield (GANG_TOO_LARGE.error if certain else GANG_TOO_LARGE.warning)(
            tasks.line,
            f"srun asks for {tasks.nodes} nodes, and the job has {grant.nodes}",
            f"remove srun's --nodes, or ask sbatch for --nodes={tasks.nodes}",
        )
    elif launcher and launcher.per_node and not launcher.starts_other_nodes and step.alone:
        most = (launcher.copies(step.devices) or (0, 0))[1]
        if most == tasks.tasks and most < grant.nodes and (tasks.by == "script" or most > 1):
            yield WORLD_SIZE.warning(
                launcher.line_of(launcher.size),
                f"{launcher.name} runs on {counted(most, 'node')}, and the job has {grant.nodes}, "
                "so the rest are idle",
                f"start it on every node with srun, or ask for --nodes={most}",
            )


def jax_device_faults(step: SlurmStep) -> Iterator[Result]:
    """Under Slurm, JAX gives each task the one GPU whose number is the task's on its node."""
    tasks, request = step.tasks, step.grant.request
    if tasks.by != "srun" or (step.launcher and step.launcher.name != jax.NAME):
        return
    if not step.launch.mentions(_USES_JAX) or step.launch.mentions(_CHOOSES_DEVICES):
        return
    source = tasks.options if "gpus-per-task" in tasks.options else request
    binding = tasks.options.words.get("gpu-bind") or request.words.get("gpu-bind")
    certain = jax.detects_its_cluster(step.command) and not step.command.conditional
    each, gpus, per_node = source["gpus-per-task"], step.devices or 0, tasks.per_node or 0
    if 0 < each < per_node and not (binding and "none" in binding.raw):
        yield (WORLD_SIZE.error if certain else WORLD_SIZE.warning)(
            source.line("gpus-per-task"),
            f"{source.spelt('gpus-per-task')} shows each task only its own GPU, as number 0, but "
            "jax.distributed.initialize() takes the GPU numbered SLURM_LOCALID",
            f"ask for --gres=gpu:{each * per_node} instead, or pass local_device_ids=[0]",
        )
    elif certain and per_node == 1 < gpus and step.grant.exact_gpus:
        yield WORLD_SIZE.warning(
            step.command.line,
            f"jax.distributed.initialize() takes one GPU for each task, and a node has {gpus} GPUs "
            "and 1 task",
            f"set --ntasks-per-node={gpus}, or pass local_device_ids=range({gpus})",
        )


def unread_launch(launch: Launch, steps: list[SlurmStep]) -> Iterator[Result]:
    """Says so when what runs on several nodes is out of sight."""
    if not steps or launch.script.unread_line or launch.script.mistakes:
        return
    on_one_node = steps[0].grant.nodes == 1
    if not on_one_node or any(step.tasks.by == "srun" for step in steps):
        results = list(unread.check_sources(launch))
        yield from results
        if results or on_one_node or unread.has_launcher(launch):
            return
        main = main_program([step.command for step in steps])
        step = next(step for step in steps if step.command is main)
        if unknown := unread.unknown_launcher(step.program):
            yield unknown
        elif step.tasks.by == "script":
            reason = (
                "without srun this starts only on the first node, and what it starts is not read"
            )
            yield Unchecked(main.line, reason)


def thread_faults(step: SlurmStep) -> Iterator[Result]:
    grant, env = step.grant, step.command.env
    processes = step.launcher.processes(grant.gpus) if step.launcher else 1
    ranks = (processes or 1) * (step.tasks.per_node or 1)
    for name in [name for name in _THREADS if name in env]:
        word = env[name]
        threads = word.holding(word.raw.partition(",")[0]).integer
        if threads is None or grant.cpus is None:
            yield Unchecked(word.line, f"only the run can tell whether {name} suits the CPUs")
        elif threads > 1 and ranks * threads > grant.cpus:
            each = f" for each of {ranks} ranks is {ranks * threads} threads" if ranks > 1 else ""
            message = f"{name}={threads}{each}, and the job has {grant.cpus} CPUs on a node"
            fix = f"set {name}={max(1, grant.cpus // ranks)}"
            yield THREADS_OVERSUBSCRIBED.warning(word.line, message, fix)
