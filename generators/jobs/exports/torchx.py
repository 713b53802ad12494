"""BERT by way of TorchX, whose own named resources fit no EKS node (awslabs/data-on-eks#403)."""

from pathlib import Path

from blueprints.catalog.quantities import CPU, MEMORY, amount
from blueprints.examples.neuron import BertPretrain
from blueprints.resolved.cluster import INSTANCE_TYPE_LABEL, SERVICE_ACCOUNT, Cluster, Pool
from generators.jobs.files import Bundle, Step, render
from generators.jobs.pod import example_image
from generators.jobs.programs.neuron.programs import BERT_ENV, BERT_SCRIPT
from generators.jobs.programs.torch import fabric_env, processes
from generators.jobs.programs.torch_examples import payload
from generators.jobs.resources import requests

_TEMPLATES = Path(__file__).parent / "templates"
_COMMAND = f"(cd torchx && PYTHONPATH=. torchx run pools.py:ddp --script {BERT_SCRIPT})"


def bundle(cluster: Cluster, mirror: str | None) -> Bundle:
    """TorchX 0.7 makes only Volcano Jobs, and cannot tolerate a pool's further taints."""
    pools = {pool.name: pool for pool in cluster.accelerator_pools if _is_reachable(pool)}
    berts = (each for each in cluster.jobs if isinstance(each.job, BertPretrain))
    bert = next((each for each in berts if each.pool.name in pools), None)
    if not bert or cluster.scheduler != "volcano":
        return Bundle({})
    resources = {_resource_name(cluster, pool): _resource(pool) for pool in pools.values()}
    env = {**fabric_env(bert.pool), **BERT_ENV}
    defaults = {
        "h": _resource_name(cluster, bert.pool),
        "j": f"{bert.nodes}x{processes(bert.pool)}",
        "image": example_image(bert.job, mirror),
    }
    config = render(
        _TEMPLATES / "torchxconfig.j2", placement=bert, account=SERVICE_ACCOUNT, defaults=defaults
    )
    entry_points = "".join(f"{name} = pools:{name}\n" for name in resources)
    files = {
        ".torchxconfig": config,
        "pools.py": render(_TEMPLATES / "pools.py.j2", resources=resources, env=env),
        # TorchX takes named resources only from entry points, which Python finds on its path.
        "pools.dist-info/METADATA": "Metadata-Version: 2.1\nName: pools\nVersion: 0\n",
        "pools.dist-info/entry_points.txt": f"[torchx.named_resources]\n{entry_points}",
        BERT_SCRIPT: payload(BERT_SCRIPT),
    }
    step = Step(
        "Submit with TorchX",
        "`torchx/` holds the queue's settings and a named resource for each pool "
        f"({', '.join(f'`{name}`' for name in resources)}), which `dist.ddp -h` takes too. The "
        "`ddp` in `pools.py` sends one script along with the job, so there is no image to build.",
        ["pip install 'torchx[kubernetes]==0.7.0'", _COMMAND],
    )
    return Bundle({f"torchx/{path}": text for path, text in files.items()}, [step])


def _is_reachable(pool: Pool) -> bool:
    """EKS adds the toleration for the taint that is named after a requested resource."""
    hard = (taint for taint in pool.taints if taint.effect != "PreferNoSchedule")
    return all((taint.key, taint.effect) == (pool.accelerator, "NoSchedule") for taint in hard)


def _resource_name(cluster: Cluster, pool: Pool) -> str:
    return f"{cluster.name}_{pool.name}".replace("-", "_")


def _resource(pool: Pool) -> dict[str, object]:
    """The arguments of TorchX's `Resource`, for what the other examples ask of a node."""
    asked = {name: amount(name, text) or 0 for name, text in requests(pool).items()}
    return {
        "cpu": asked.pop(CPU) // 1000,
        "gpu": 0,
        "memMB": asked.pop(MEMORY) // 10**6,
        "capabilities": {INSTANCE_TYPE_LABEL: pool.machine_type},
        "devices": asked,
    }
