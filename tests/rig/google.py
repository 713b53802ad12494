"""TPU stacks on disk, and the nodes that GKE would make of their Terraform."""

import json
import runpy

from tests.rig.judge import node
from tests.rig.tools import ROOT

# Kept apart from the product's catalog, so that a slip there shows: the accelerator label, the
# chips, the vCPUs and the GiB of memory.
MACHINES = {
    "ct4p-hightpu-4t": ("tpu-v4-podslice", 4, 240, 407),
    "ct5lp-hightpu-1t": ("tpu-v5-lite-podslice", 1, 24, 48),
    "ct5lp-hightpu-4t": ("tpu-v5-lite-podslice", 4, 112, 192),
    "ct5lp-hightpu-8t": ("tpu-v5-lite-podslice", 8, 224, 384),
    "ct5p-hightpu-4t": ("tpu-v5p-slice", 4, 208, 448),
    "ct6e-standard-1t": ("tpu-v6e-slice", 1, 44, 176),
    "ct6e-standard-4t": ("tpu-v6e-slice", 4, 180, 720),
    "ct6e-standard-8t": ("tpu-v6e-slice", 8, 180, 1440),
    "tpu7x-standard-1t": ("tpu7x", 1, 56, 240),
    "tpu7x-standard-4t": ("tpu7x", 4, 224, 960),
    "n2-standard-8": (None, 0, 8, 32),
}
GKE = "cloud.google.com/"


def shipped(name):
    return runpy.run_path(str(ROOT / "stacks" / f"{name}.py"))["blueprint"]


def synthesized(blueprint, root, extend=None):
    """Writes the stack under `root`, where its state stays. Gives its folder and its Terraform."""
    from generators.terraform.stack import Synthesis

    (root / "out").mkdir(parents=True, exist_ok=True)
    synthesis = Synthesis(str(root / "out"), "cdktf")
    synthesis.add("it", blueprint, "../../../terraform.tfstate", extend)
    synthesis.write()
    folder = root / "out" / "stacks" / "it"
    return folder, json.loads((folder / "cdk.tf.json").read_text(encoding="utf-8"))


def nodes_of(document):
    resources = document["resource"]
    return [
        _node(f"gke-{pool['name']}-{zone}-{index}", pool, resources)
        for pool in resources["google_container_node_pool"].values()
        for zone in pool["node_locations"]
        for index in range(pool["node_count"] * pool.get("count", 1))
    ]


def _node(name, pool, resources):
    config = pool["node_config"]
    accelerator, chips, vcpus, memory_gib = MACHINES[config["machine_type"]]
    labels = {
        **config["labels"],
        f"{GKE}gke-nodepool": pool["name"],
        "node.kubernetes.io/instance-type": config["machine_type"],
    }
    # Less than GKE leaves once its own pods run, as far as its documentation says.
    allocatable = {
        "cpu": f"{vcpus * 1000 - 1000 - vcpus * 3}m",
        "memory": f"{int((memory_gib * 0.95 - 7.5) * 1024)}Mi",
        "ephemeral-storage": f"{config['disk_size_gb'] * 43 // 100}Gi",
        "pods": pool["max_pods_per_node"],
    }
    if not accelerator:
        return node(name, labels, allocatable=allocatable)
    labels |= {f"{GKE}gke-tpu-accelerator": accelerator, **_tpu_labels(pool, resources)}
    allocatable["google.com/tpu"] = chips
    return node(name, labels, ["google.com/tpu=present:NoSchedule"], allocatable)


def _tpu_labels(pool, resources):
    config, placement = pool["node_config"], pool.get("placement_policy", {})
    accelerator, chips, *_ = MACHINES[config["machine_type"]]
    flat = accelerator in ("tpu-v5-lite-podslice", "tpu-v6e-slice")
    one_host = {1: "1x1", 4: "2x2", 8: "2x4"}[chips] + ("" if flat else "x1")
    labels = {f"{GKE}gke-tpu-topology": placement.get("tpu_topology", one_host)}
    if reference := placement.get("policy_name"):
        kind, name, _ = reference.strip("${}").split(".")
        labels[f"{GKE}placement-policy-name"] = resources[kind][name]["name"]
    if config["spot"]:
        labels[f"{GKE}gke-spot"] = "true"
    for reservation in config["reservation_affinity"].get("values", []):
        labels[f"{GKE}reservation-name"] = reservation.rpartition("/")[2]
    return labels
