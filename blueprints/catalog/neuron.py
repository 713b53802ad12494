"""Which Neuron driver an EKS AMI holds, and which kind of PyTorch it takes.

Sources: awslabs/amazon-eks-ami (CHANGELOG.md, to July 2026), and aws-neuron/aws-neuron-sdk
(src/helperscripts/n2-manifest.json, and release-notes/components/runtime.rst, to Neuron 2.33).
"""

NEWEST = "newest"
"""Stands for the release of a node group that takes whichever EKS has when it is made."""

FIRST_AMI = {
    20: "20240924",
    21: "20241225",
    22: "20250410",
    23: "20250620",
    24: "20250627",
    25: "20250807",
    26: "20250920",
    27: "20260107",
    28: "20260304",
    29: "20260409",
    30: "20260610",
    31: "20260714",
}
"""For each Neuron 2.x, the date of the first AMI with its driver."""

_PATCH_VERSIONS = {
    "1.30": "1.30.14",
    "1.31": "1.31.14",
    "1.32": "1.32.13",
    "1.33": "1.33.13",
    "1.34": "1.34.9",
    "1.35": "1.35.6",
    "1.36": "1.36.2",
}
DEFAULT_AMI_RELEASE = {minor: f"{patch}-20260618" for minor, patch in _PATCH_VERSIONS.items()}
"""The last sound releases whose driver takes PyTorch/XLA's images, which end with Neuron 2.30."""
FORMER_AMI_RELEASE = {minor: f"{patch}-20260625" for minor, patch in _PATCH_VERSIONS.items()}
"""The defaults of clusterfit 0.1.0. Their network driver can panic (amzn/amzn-drivers#379), but
EKS refuses a rollback, so a pool that has one keeps it."""


def has_native_pytorch(instance_type: str) -> bool:
    """TorchNeuron is for Trainium2 and later."""
    return not instance_type.startswith(("trn1", "inf"))


def takes_xla(release: str | None) -> bool:
    """Whether PyTorch/XLA's images start on an AMI. Neuron 2.31's driver refuses them."""
    return release is not None and release != NEWEST and release[-8:] < FIRST_AMI[31]
