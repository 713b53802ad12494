"""The buckets that a queue's jobs may use through Workload Identity: its own, and its volumes'."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from blueprints.common.volumes import GcsVolume
from blueprints.gke.blueprint import GkeBlueprint
from blueprints.resolved.cluster import SERVICE_ACCOUNT
from generators.kubernetes.tenants import Source
from generators.terraform.core.expressions import Expr, join
from generators.terraform.core.resources import Resource, Resources


class _Grant(NamedTuple):
    bucket: str
    namespace: str
    role: str
    prefix: str = ""

    @property
    def key(self) -> str:
        return "/".join(filter(None, self))

    @property
    def values(self) -> dict[str, str]:
        values = {
            "bucket": self.bucket,
            "role": f"roles/storage.{self.role}",
            "account": f"[{self.namespace}/{SERVICE_ACCOUNT}]",
        }
        return {**values, "condition": self._condition()} if self.prefix else values

    def _condition(self) -> str:
        """A listing is a request on the bucket, so it has a clause of its own."""
        objects = _literal(f"projects/_/buckets/{self.bucket}/objects/{self.prefix}")
        listed = 'api.getAttribute("storage.googleapis.com/objectListPrefix", "")'
        return (
            f"resource.name.startsWith({objects}) || {listed}.startsWith({_literal(self.prefix)})"
        )


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _role(read_only: bool) -> str:
    return "objectViewer" if read_only else "objectUser"


def _grants(blueprint: GkeBlueprint) -> Iterator[_Grant]:
    for volume in blueprint.volumes:
        for namespace in blueprint.namespaces_of(volume):
            yield _Grant(volume.bucket, namespace, _role(volume.read_only))
    for queue in blueprint.queues:
        for bucket in queue.buckets:
            yield _Grant(bucket.name, queue.job_namespace, _role(bucket.read_only), bucket.prefix)
            # Google's client libraries read a bucket's own settings before its objects.
            yield _Grant(bucket.name, queue.job_namespace, "bucketViewer")


def grant_buckets(
    resources: Resources, blueprint: GkeBlueprint, cluster: Resource
) -> list[Resource]:
    """Two uses of one bucket share a grant, so that removing one does not lock the other."""
    grants = sorted(set(_grants(blueprint)))
    whole = {grant.key: grant.values for grant in grants if not grant.prefix}
    parts = {grant.key: grant.values for grant in grants if grant.prefix}
    # The project's identity pool exists only once a cluster uses it.
    pool = cluster["workload_identity_config[0].workload_pool"]
    shared = {
        "bucket": Expr("each.value.bucket"),
        "role": Expr("each.value.role"),
        "member": join("serviceAccount:", pool, Expr("each.value.account")),
    }
    kind, made = "google_storage_bucket_iam_member", []
    if whole:
        made.append(resources.add(kind, for_each=whole, after=(), **shared))
    if parts:
        condition = {"title": "clusterfit-prefix", "expression": Expr("each.value.condition")}
        made.append(
            resources.add(kind, "prefixes", for_each=parts, after=(), condition=condition, **shared)
        )
    return made


def bucket_source(volume: GcsVolume) -> Source:
    # Without a suffix, a pod with two volumes of one bucket never starts:
    # GoogleCloudPlatform/gcs-fuse-csi-driver#48. The modes let in images that are not root.
    handle = f"{volume.bucket}:{volume.name}"
    options = ["implicit-dirs", "file-mode=666", "dir-mode=777"]
    return Source(volume, {"volumeHandle": handle}, options)
