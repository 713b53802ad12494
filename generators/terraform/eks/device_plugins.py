"""The plugins that offer chips and EFA to pods. The pools decide where each one runs."""

from collections.abc import Iterator, Sequence

from blueprints.catalog import ec2_add_ons
from blueprints.catalog.add_ons import AddOn
from blueprints.catalog.quantities import GPU, NEURON
from blueprints.resolved.cluster import Pool
from generators.images import mirrored
from generators.kubernetes.manifests import Manifest, tolerations

_NEURON_IMAGE = "public.ecr.aws/neuron/neuron-device-plugin"
_NVIDIA_IMAGE = "nvcr.io/nvidia/k8s-device-plugin"
_EFA_IMAGE = "602401143452.dkr.ecr.us-west-2.amazonaws.com/eks/aws-efa-k8s-device-plugin"


def device_plugins(pools: Sequence[Pool], mirror: str | None) -> Iterator[tuple[AddOn, Manifest]]:
    if neuron := [pool for pool in pools if pool.accelerator == NEURON]:
        values = {
            "neuronInstances": _types(neuron),
            "devicePlugin": _daemon(neuron, _NEURON_IMAGE, mirror),
            "npd": {"enabled": False},
        }
        yield ec2_add_ons.NEURON, values
    if nvidia := [pool for pool in pools if pool.accelerator == GPU]:
        # With MOFED on, this plugin hands out the EFA devices too, behind the EFA plugin's back.
        yield ec2_add_ons.NVIDIA, {**_daemon(nvidia, _NVIDIA_IMAGE, mirror), "mofedEnabled": False}
    if efa := [pool for pool in pools if pool.efa]:
        types = {"supportedInstanceLabels": {"values": _types(efa)}}
        yield ec2_add_ons.EFA, {**_daemon(efa, _EFA_IMAGE, mirror), **types}


def _daemon(pools: Sequence[Pool], image: str, mirror: str | None) -> Manifest:
    return {"image": {"repository": mirrored(image, mirror)}, "tolerations": tolerations(*pools)}


def _types(pools: Sequence[Pool]) -> list[str]:
    return sorted({pool.machine_type for pool in pools})
