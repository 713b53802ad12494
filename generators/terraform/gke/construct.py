"""The construct that puts a whole TPU cluster into a stack."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from constructs import Construct

from blueprints.catalog import add_ons
from blueprints.examples.fuji import image_repository
from blueprints.gke.blueprint import TpuBlueprint
from blueprints.resolved.cluster import Cluster
from generators.jobs.runbook import kubeconfig_command
from generators.kubernetes.manifests import Manifest, manifest
from generators.terraform.core.expressions import attribute, join
from generators.terraform.core.in_cluster import InClusterResources
from generators.terraform.core.kubectl import Connection
from generators.terraform.core.resources import Resource, Resources
from generators.terraform.gke import access
from generators.terraform.gke.control_plane import add_cluster
from generators.terraform.gke.network import add_network
from generators.terraform.gke.node_pools import NodePools

if TYPE_CHECKING:
    from generators.terraform.core.engine import TerraformProvider, TerraformResource


class GkeCluster(Construct):
    """A `TpuBlueprint`'s network, cluster, node pools, add-ons and queues.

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
    """By GKE's name for each: `system`, `POOL` for single-host slices, and `POOL-0` onwards."""
    releases: Mapping[str, "TerraformResource"]
    """The Helm releases, such as `jobset` and `queues`."""
    network_id: str
    """This and the rest are references to use as attributes of your own resources."""
    subnetwork_id: str
    node_account_email: str
    cluster_name: str
    project: str

    def __init__(self, scope: Construct, id: str, blueprint: TpuBlueprint) -> None:
        if not isinstance(blueprint, TpuBlueprint):
            raise TypeError(
                f"GkeCluster takes a TpuBlueprint, not a {type(blueprint).__name__}. "
                "Fix: use EksCluster for a TrainiumBlueprint or a P5Blueprint"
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
        side = _install(resources, blueprint, facts, cluster, pools.add_system())
        for pool in blueprint.pools:
            pools.add_tpus(pool)
        _repository(resources, blueprint, facts)
        command = kubeconfig_command(blueprint)
        resources.output("kubeconfig_command", command, "Points kubectl at the cluster.")

        self.helm_provider = side.provider
        self.network = network.vpc.construct if network.vpc else None
        self.subnetwork = network.subnetwork.construct if network.subnetwork else None
        self.node_account = account.construct
        self.cluster = cluster.construct
        self.node_pools = {name: pool.construct for name, pool in pools.made.items()}
        self.releases = {name: release.construct for name, release in side.releases.items()}
        self.network_id = attribute(network.vpc_id)
        self.subnetwork_id = attribute(network.subnetwork_id)
        self.node_account_email = attribute(account["email"])
        self.cluster_name = attribute(cluster["name"])
        self.project = attribute(account["project"])


def _install(
    resources: Resources,
    blueprint: TpuBlueprint,
    facts: Cluster,
    cluster: Resource,
    system_pool: Resource,
) -> InClusterResources:
    connection = Connection(
        join("https://", cluster["endpoint"]),
        cluster["master_auth[0].cluster_ca_certificate"],
        "gke-gcloud-auth-plugin",
        # The Google provider uses these too, so both act as the same principal.
        ["--use_application_default_credentials"],
    )
    side = InClusterResources(resources, blueprint, facts, connection, [system_pool])
    if blueprint.scheduler == "volcano":
        side.require(side.objects("priorities", _critical_pod_quota(add_ons.VOLCANO.namespace)))
    if blueprint.admins:
        side.objects("admins", [access.admin_binding(blueprint)])
    access.grant_people(resources, blueprint, cluster)
    volumes = [access.bucket_source(volume) for volume in blueprint.volumes]
    grants = access.grant_buckets(resources, blueprint, cluster)
    side.install(access.members(blueprint), volumes, grants)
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


def _repository(resources: Resources, blueprint: TpuBlueprint, facts: Cluster) -> None:
    if name := image_repository(facts):
        resources.add(
            "google_artifact_registry_repository",
            "axlearn",
            repository_id=name,
            location=blueprint.region,
            format="DOCKER",
            labels=blueprint.tags or None,
        )
