"""The nodes that a stack's Terraform gives, on either cloud, at first and at most."""

from copy import deepcopy

from tests.rig import google
from tests.rig.judge import Verdict

POOL_LABEL = "clusterfit/pool"


def first_nodes(document):
    return _nodes(document, "min")


def all_nodes(document):
    """With each autoscaled pool at its largest."""
    return _nodes(document, "max")


def pool_of(node):
    return node["metadata"]["labels"][POOL_LABEL]


def _nodes(document, end):
    document = deepcopy(document)
    resources = document["resource"]
    if "aws_eks_node_group" in resources:
        from tests.rig import aws_nodes  # It loads moto.

        if end == "max":
            for group in resources["aws_eks_node_group"].values():
                group["scaling_config"]["desired_size"] = group["scaling_config"]["max_size"]
        return aws_nodes.nodes_of(document, _PluginsRunEverywhere())
    for pool in resources["google_container_node_pool"].values():
        if limits := pool.pop("autoscaling", None):
            pool["node_count"] = limits.get(f"total_{end}_node_count") or limits.get(
                f"{end}_node_count", 0
            )
    return google.nodes_of(document)


class _PluginsRunEverywhere:
    """Stands in for the judge. Other tests show that each device plugin reaches its nodes."""

    def schedule(self, nodes, *daemon_sets):
        names = [node["metadata"]["name"] for node in nodes]
        return Verdict(daemons={each["metadata"]["name"]: names for each in daemon_sets})
