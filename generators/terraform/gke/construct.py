"""The construct that puts a whole GKE cluster into a stack."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from constructs import Construct

from blueprints.catalog import add_ons
from blueprints.examples.fuji import image_repository
from blueprints.gke.blueprint import GkeBlueprint
from blueprints.gke.fabric import RDMA
from blueprints.resolved.cluster import Cluster
from generators.jobs.runbook import kubeconfig_command
from generators.kubernetes.manifests import Manifest, manifest
from generators.terraform.core.engine import library_of
from generators.terraform.core.expressions import attribute
from generators.terraform.core.in_cluster import InClusterResources
from generators.terraform.core.resources import Resource, Resources
from generators.terraform.gke import access, buckets, fabric, monitoring
from generators.terraform.gke.control_plane import add_cluster
from generators.terraform.gke.login import connection_to
from generators.terraform.gke.network import add_network
from generators.terraform.gke.node_pools import NodePools

if TYPE_CHECKING:
    from generators.terraform.core.engine import TerraformProvider, TerraformResource

# It knows network profiles and deletion policies. Other stacks keep the version that they locked.
_NEWER_PROVIDER = "~> 7.33"


class GkeCluster(Construct):
    """A `GkeBlueprint`'s network, cluster, node pools, add-ons and queues.

    It brings aliased providers and no backend, so it sits beside your own resources. Change any
    attribute of a resource below with its `add_override`.
    """

    provider: "TerraformProvider"
    """The Google provider, with the blueprint's project and region."""
    helm_provider: "TerraformProvider"
    """The Helm provider, connected to the cluster."""
    network: "TerraformResource | None"
    """None where the blueprint names an existing one, and so is `subnetwork`."""
    subnetwork: "TerraformResource | None"
    node_account: "TerraformResource"
    cluster: "TerraformResource"
    node_pools: Mapping[str, "TerraformResource"]
    """By GKE's name for each: `system`, `POOL`, and `POOL-0` onwards for multi-host slices."""
    releases: Mapping[str, "TerraformResource"]
    """The Helm releases, such as `jobset` and `queues`."""
    ready: Sequence["TerraformResource"]
    """Put these in `depends_on` of whatever uses the cluster, its queues or its namespaces."""
    repositories: Mapping[str, "TerraformResource"]
    """By the names in the blueprint's `repositories`."""
    network_id: str
    """This and the rest are references to use as attributes of your own resources."""
    subnetwork_id: str
    node_account_email: str
    cluster_name: str
    project: str

    def __init__(self, scope: Construct, id: str, blueprint: GkeBlueprint) -> None:
        if not isinstance(blueprint, GkeBlueprint):
            raise TypeError(
                "GkeCluster takes a GkeBlueprint or a TpuBlueprint, "
                f"not a {type(blueprint).__name__}. Fix: use EksCluster for a blueprint on AWS"
            )
        super().__init__(scope, id)
        resources, facts = Resources(self, blueprint.name), blueprint.resolve()
        self.provider = resources.provider(
            "google", project=blueprint.project, region=blueprint.region
        )
        account = access.add_node_account(resources, blueprint)
        network = add_network(resources, blueprint, account)
        ready = [*network.ready, *access.grant_nodes(resources, account)]
        cluster = add_cluster(resources, blueprint, network, account, ready)
        pools = NodePools(resources, blueprint, cluster, account)
        [system] = (group for group in facts.pools or () if group.role == "system")
        side = _install(resources, blueprint, facts, cluster, pools.add_system(system))
        _job_pools(resources, blueprint, facts, pools, account)
        repositories = _repositories(resources, blueprint, facts)
        if fabric.claims_of(facts) or blueprint.hold_upgrades or blueprint.repositories:
            stack = library_of(self).TerraformStack.of(self)
            stack.add_override("terraform.required_providers.google.version", _NEWER_PROVIDER)
        command = kubeconfig_command(blueprint)
        resources.output("kubeconfig_command", command, "Points kubectl at the cluster.")
        resources.finish()

        self.helm_provider = side.provider
        self.network = network.vpc.construct if network.vpc else None
        self.subnetwork = network.subnetwork.construct if network.subnetwork else None
        self.node_account = account.construct
        self.cluster = cluster.construct
        self.node_pools = {name: pool.construct for name, pool in pools.made.items()}
        self.releases = {name: release.construct for name, release in side.releases.items()}
        self.ready = [release.construct for release in side.ready]
        self.repositories = {name: one.construct for name, one in repositories.items()}
        self.network_id = attribute(network.vpc_id)
        self.subnetwork_id = attribute(network.subnetwork_id)
        self.node_account_email = attribute(account["email"])
        self.cluster_name = attribute(cluster["name"])
        self.project = attribute(account["project"])


def _job_pools(
    resources: Resources,
    blueprint: GkeBlueprint,
    facts: Cluster,
    pools: NodePools,
    account: Resource,
) -> None:
    grants = []
    if fabric.claims_of(facts):
        grants.append(fabric.grant_network_admin(resources, blueprint, account))
    for declared in blueprint.pools:
        groups = [group for group in facts.job_pools if group.declared == declared.name]
        pools.add(declared, groups, grants)


def _install(
    resources: Resources,
    blueprint: GkeBlueprint,
    facts: Cluster,
    cluster: Resource,
    system_pool: Resource,
) -> InClusterResources:
    side = InClusterResources(resources, blueprint, facts, connection_to(cluster), [system_pool])
    if blueprint.scheduler == "volcano":
        side.require(side.objects("priorities", _critical_pod_quota(add_ons.VOLCANO.namespace)))
    if blueprint.admins:
        side.objects("admins", [access.admin_binding(blueprint)])
    access.grant_people(resources, blueprint, cluster)
    volumes = [buckets.bucket_source(volume) for volume in blueprint.volumes]
    grants = buckets.grant_buckets(resources, blueprint, cluster)
    claims = fabric.claims_of(facts)
    if RDMA in claims:
        side.objects("rdma", [fabric.rdma_installer(facts, blueprint.image_mirror)])
    side.install(access.members(blueprint), volumes, grants)
    if claims and blueprint.queues:
        templates = fabric.claim_templates(claims, blueprint.namespaces_of())
        side.objects("network-claims", templates, [side.releases["namespaces"]])
    if blueprint.monitoring:
        scheduler = side.releases[blueprint.scheduler]
        side.objects("queue-metrics", monitoring.queue_metrics(blueprint.scheduler), [scheduler])
    return side


def _critical_pod_quota(namespace: str) -> list[Manifest]:
    """GKE refuses pods of critical priority where no quota names it: volcano-sh/volcano#2379."""
    critical = {
        "scopeName": "PriorityClass",
        "operator": "In",
        "values": ["system-cluster-critical", "system-node-critical"],
    }
    spec = {"hard": {"pods": "1G"}, "scopeSelector": {"matchExpressions": [critical]}}
    return [
        manifest("v1", "Namespace", namespace),
        manifest("v1", "ResourceQuota", "critical-pods", namespace, spec=spec),
    ]


def _repositories(
    resources: Resources, blueprint: GkeBlueprint, facts: Cluster
) -> dict[str, Resource]:
    """Makes AXLearn's repository, and gives the declared ones."""

    def add(key: str, name: str, deletion_policy: str | None = None) -> Resource:
        return resources.add(
            "google_artifact_registry_repository",
            key,
            repository_id=name,
            location=blueprint.region,
            format="DOCKER",
            labels=blueprint.tags or None,
            deletion_policy=deletion_policy,
        )

    if name := image_repository(facts):
        add("axlearn", name)
    return {
        one.name: add(
            f"repository_{one.name}",
            f"{blueprint.name}-{one.name}",
            "ABANDON" if one.keep else "DELETE",
        )
        for one in blueprint.repositories
    }
