"""What the charts of AWS's storage drivers have in common."""

from generators.images import mirrored
from generators.kubernetes.manifests import Manifest

_NODE_SIDECARS = {
    "livenessProbe": "livenessprobe",
    "nodeDriverRegistrar": "csi-node-driver-registrar",
}


def driver_images(driver: str, mirror: str | None) -> Manifest:
    def image(repository: str) -> Manifest:
        return {"image": {"repository": mirrored(repository, mirror)}}

    sidecars = {
        key: image(f"public.ecr.aws/csi-components/{name}") for key, name in _NODE_SIDECARS.items()
    }
    return {**image(driver), "sidecars": sidecars}
