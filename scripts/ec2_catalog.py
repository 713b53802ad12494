"""Writes blueprints/catalog/ec2_types.csv from EC2's DescribeInstanceTypes, as moto keeps it.

To take in new types, upgrade moto and run `python scripts/ec2_catalog.py`.
"""

import csv
import io
import re
from pathlib import Path
from typing import Any

from moto.ec2.models.instance_types import INSTANCE_TYPES

TABLE = Path(__file__).parents[1] / "blueprints/catalog/ec2_types.csv"
FAMILIES = r"[mcr][5-9][-a-z]*|g5|g6e?|p4de?|p5(en?)?|p6-b[23]00|trn\d[a-z]?"
# The memory of a chip in MiB, and its logical cores, from Neuron's manual. EC2 counts physical
# cores, overstates Trainium2's memory, and describes the chips of some types not at all.
TRAINIUM = {"trn1": (32768, 2), "trn2": (98304, 4), "trn3": (147456, 4)}
SAME_CHIPS_AS = {"trn2u.48xlarge": "trn2.48xlarge"}

Record = dict[str, Any]


def is_wanted(name: str, described: Record) -> bool:
    return (
        re.fullmatch(FAMILIES, name.partition(".")[0]) is not None
        and "x86_64" in described["ProcessorInfo"]["SupportedArchitectures"]
        and not described["BareMetal"]
        and described["VCpuInfo"]["DefaultVCpus"] >= 2
    )


def chip_columns(name: str) -> Record:
    described = INSTANCE_TYPES[SAME_CHIPS_AS.get(name, name)]
    devices = described.get("NeuronInfo", {}).get("NeuronDevices")
    devices = devices or described.get("GpuInfo", {}).get("Gpus")
    if not devices:
        return dict.fromkeys(("accelerator", "chips", "chip_memory_mib", "cores_per_chip"), "")
    memory, cores = TRAINIUM.get(name[:4], (devices[0]["MemoryInfo"]["SizeInMiB"], 1))
    return {
        "accelerator": "neuron" if name.startswith("trn") else "nvidia",
        "chips": devices[0]["Count"],
        "chip_memory_mib": memory,
        "cores_per_chip": cores,
    }


def row(name: str, described: Record) -> Record:
    network = described["NetworkInfo"]
    first_card = network["NetworkCards"][0]
    pod_addresses = first_card["MaximumNetworkInterfaces"] * (
        network["Ipv4AddressesPerInterface"] - 1
    )
    return {
        "name": name,
        **chip_columns(name),
        "vcpus": described["VCpuInfo"]["DefaultVCpus"],
        "memory_mib": described["MemoryInfo"]["SizeInMiB"],
        "efa_devices": network.get("EfaInfo", {}).get("MaximumEfaInterfaces", 0),
        "network_cards": network["MaximumNetworkCards"],
        "network_gbps": int(first_card["PeakBandwidthInGbps"]),
        "nvme_gb": described.get("InstanceStorageInfo", {}).get("TotalSizeInGB", 0),
        # The CNI's and kube-proxy's pods need no address.
        "max_pods": pod_addresses + 2,
        "capacity_blocks": int("capacity-block" in described["SupportedUsageClasses"]),
    }


def table() -> str:
    rows = [row(name, one) for name, one in INSTANCE_TYPES.items() if is_wanted(name, one)]
    rows.sort(key=lambda one: (one["name"].partition(".")[0], one["vcpus"]))
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


if __name__ == "__main__":
    TABLE.write_text(table())
