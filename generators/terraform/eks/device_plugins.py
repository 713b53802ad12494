"""The plugins that offer chips and EFA to pods. The pools decide where each one runs."""

from collections.abc import Iterator, Sequence

from blueprints.catalog import ec2_add_ons
from blueprints.catalog.add_ons import AddOn
from blueprints.catalog.neuron import takes_xla
from blueprints.catalog.quantities import GPU, NEURON
from blueprints.resolved.node_group import NodeGroup
from generators.images import mirrored
from generators.kubernetes.manifests import Manifest, tolerations

_NEURON_IMAGE = "public.ecr.aws/neuron/neuron-device-plugin"
_NVIDIA_IMAGE = "nvcr.io/nvidia/k8s-device-plugin"
_EFA_IMAGE = "eks/aws-efa-k8s-device-plugin"
_EKS_REGISTRY = "602401143452.dkr.ecr.us-west-2.amazonaws.com"
# A node can pull only from its own partition.
_EKS_REGISTRY_IN = {
    "cn-north-1": "918309763551.dkr.ecr.cn-north-1.amazonaws.com.cn",
    "cn-northwest-1": "961992271922.dkr.ecr.cn-northwest-1.amazonaws.com.cn",
    "us-gov-east-1": "151742754352.dkr.ecr.us-gov-east-1.amazonaws.com",
    "us-gov-west-1": "013241004608.dkr.ecr.us-gov-west-1.amazonaws.com",
}


def device_plugins(
    pools: Sequence[NodeGroup], region: str, mirror: str | None
) -> Iterator[tuple[AddOn, Manifest]]:
    if neuron := [pool for pool in pools if pool.accelerator == NEURON]:
        values = {
            "neuronInstances": _types(neuron),
            "devicePlugin": _daemon(neuron, _NEURON_IMAGE, mirror),
            "npd": {"enabled": False},
        }
        legacy = all(takes_xla(pool.node_image) for pool in neuron)
        yield ec2_add_ons.NEURON_FOR_XLA if legacy else ec2_add_ons.NEURON, values
    if nvidia := [pool for pool in pools if pool.accelerator == GPU]:
        # With MOFED on, this plugin hands out the EFA devices too, behind the EFA plugin's back.
        yield ec2_add_ons.NVIDIA, {**_daemon(nvidia, _NVIDIA_IMAGE, mirror), "mofedEnabled": False}
    if efa := [pool for pool in pools if pool.efa]:
        types = {"supportedInstanceLabels": {"values": _types(efa)}}
        # A mirror holds the image under one name, wherever the cluster is.
        registry = _EKS_REGISTRY if mirror else _EKS_REGISTRY_IN.get(region, _EKS_REGISTRY)
        yield ec2_add_ons.EFA, {**_daemon(efa, f"{registry}/{_EFA_IMAGE}", mirror), **types}


def _daemon(pools: Sequence[NodeGroup], image: str, mirror: str | None) -> Manifest:
    return {"image": {"repository": mirrored(image, mirror)}, "tolerations": tolerations(*pools)}


def _types(pools: Sequence[NodeGroup]) -> list[str]:
    return sorted({pool.machine_type for pool in pools})
