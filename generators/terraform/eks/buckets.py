"""S3 volumes: Mountpoint's driver, with a role for just the declared buckets."""

from collections.abc import Sequence

from blueprints.catalog import ec2_add_ons
from blueprints.common.volumes import S3Volume
from generators.kubernetes.manifests import ON_SYSTEM_POOL
from generators.kubernetes.tenants import Source
from generators.terraform.core.expressions import join
from generators.terraform.core.in_cluster import InClusterResources
from generators.terraform.core.resources import Resource, Resources
from generators.terraform.eks.csi import driver_images
from generators.terraform.eks.iam import Iam, Statement

_IMAGE = "public.ecr.aws/mountpoint-s3-csi-driver/aws-mountpoint-s3-csi-driver"
_ACCOUNT = "s3-csi-driver-sa"
_WRITE = ("s3:PutObject", "s3:AbortMultipartUpload", "s3:DeleteObject")


def install_driver(
    side: InClusterResources,
    volumes: Sequence[S3Volume],
    iam: Iam,
    cluster: Resource,
    mirror: str | None,
) -> Resource:
    identity = iam.pod_role("s3", cluster, _ACCOUNT, _rights(volumes, iam.arn_prefix))
    values = {
        **driver_images(_IMAGE, mirror),
        "node": {"serviceAccount": {"name": _ACCOUNT}},
        "controller": {"nodeSelector": ON_SYSTEM_POOL},
    }
    return side.chart(ec2_add_ons.S3, values, [identity], wait=False)


def source(resources: Resources, volume: S3Volume) -> Source:
    # Mountpoint would assume the cluster's region. Asking also finds a mistyped name in the plan.
    bucket = resources.data("aws_s3_bucket", volume.name, bucket=volume.bucket)
    writing = [] if volume.read_only else ["allow-delete", "allow-overwrite"]
    options = [join("region ", bucket["bucket_region"]), "allow-other", *writing]
    csi = {"volumeAttributes": {"bucketName": volume.bucket}}
    return Source(volume, csi, options, own_handle=True)


def _rights(volumes: Sequence[S3Volume], arn_prefix: str) -> list[Statement]:
    def arns(chosen: Sequence[S3Volume], suffix: str = "") -> list[str]:
        return sorted({f"{arn_prefix}:s3:::{volume.bucket}{suffix}" for volume in chosen})

    rights: list[Statement] = [
        {"Action": "s3:ListBucket", "Resource": arns(volumes)},
        {"Action": "s3:GetObject", "Resource": arns(volumes, "/*")},
    ]
    if writable := [volume for volume in volumes if not volume.read_only]:
        rights.append({"Action": _WRITE, "Resource": arns(writable, "/*")})
    return rights
