"""The plugins that offer chips and EFA to pods. The pools decide where each one runs."""

from collections.abc import Iterator, Sequence

from blueprints.catalog.quantities import GPU, NEURON
from blueprints.resolved.cluster import Pool
from generators.images import mirrored
from generators.kubernetes.charts import Chart
from generators.kubernetes.manifests import Manifest, tolerations

NEURON_CHART = Chart("neuron", "oci://public.ecr.aws/neuron", "neuron-helm-chart", "1.9.0")
NVIDIA_CHART = Chart(
    "nvidia", "https://nvidia.github.io/k8s-device-plugin", "nvidia-device-plugin", "0.20.0"
)
EFA_CHART = Chart("efa", "https://aws.github.io/eks-charts", "aws-efa-k8s-device-plugin", "v0.5.30")

_NEURON_IMAGE = "public.ecr.aws/neuron/neuron-device-plugin"
_NVIDIA_IMAGE = "nvcr.io/nvidia/k8s-device-plugin"
_EFA_IMAGE = "602401143452.dkr.ecr.us-west-2.amazonaws.com/eks/aws-efa-k8s-device-plugin"


def device_plugins(pools: Sequence[Pool], mirror: str | None) -> Iterator[tuple[Chart, Manifest]]:
    if neuron := [pool for pool in pools if pool.accelerator == NEURON]:
        values = {
            "neuronInstances": _types(neuron),
            "devicePlugin": _daemon(neuron, _NEURON_IMAGE, mirror),
            "npd": {"enabled": False},
        }
        yield NEURON_CHART, values
    if nvidia := [pool for pool in pools if pool.accelerator == GPU]:
        # With MOFED on, this plugin hands out the EFA devices too, behind the EFA plugin's back.
        yield NVIDIA_CHART, {**_daemon(nvidia, _NVIDIA_IMAGE, mirror), "mofedEnabled": False}
    if efa := [pool for pool in pools if pool.efa]:
        types = {"supportedInstanceLabels": {"values": _types(efa)}}
        yield EFA_CHART, {**_daemon(efa, _EFA_IMAGE, mirror), **types}


def _daemon(pools: Sequence[Pool], image: str, mirror: str | None) -> Manifest:
    return {"image": {"repository": mirrored(image, mirror)}, "tolerations": tolerations(*pools)}


def _types(pools: Sequence[Pool]) -> list[str]:
    return sorted({pool.machine_type for pool in pools})
