"""The hardware catalog against moto's copy of EC2's own answers."""

import pytest
from moto.ec2.models.instance_types import INSTANCE_TYPES

from blueprints.catalog.ec2 import CATALOG, instance_type
from tests.rig.aws_nodes import max_pods


@pytest.mark.parametrize("name", CATALOG)
def test_the_host_is_what_ec2_says(name):
    ours, ec2 = instance_type(name), INSTANCE_TYPES[name]
    network = ec2["NetworkInfo"]
    assert ours.vcpus == ec2["VCpuInfo"]["DefaultVCpus"]
    assert ours.memory_mib == ec2["MemoryInfo"]["SizeInMiB"]
    assert ours.nvme_gb == ec2["InstanceStorageInfo"]["TotalSizeInGB"]
    assert ours.cards == network["MaximumNetworkCards"]
    assert ours.efa_devices == network.get("EfaInfo", {}).get("MaximumEfaInterfaces", 0)
    assert ours.max_pods == max_pods(ec2)
    assert ours.capacity_blocks == ("capacity-block" in ec2["SupportedUsageClasses"])


@pytest.mark.parametrize("name", CATALOG)
def test_the_chips_are_what_ec2_says(name):
    ours, ec2 = instance_type(name), INSTANCE_TYPES[name]
    nvidia = ours.accelerator == "nvidia"
    (chip,) = ec2["GpuInfo"]["Gpus"] if nvidia else ec2["NeuronInfo"]["NeuronDevices"]
    assert ours.chips == chip["Count"]
    if chip["Name"] == "Trainium2":
        # Cores pair up by default. EC2 gives 512 GiB a chip, where Neuron's manual gives 96.
        assert ours.cores_per_chip * 2 == chip["CoreInfo"]["Count"]
    else:
        assert ours.cores_per_chip == chip.get("CoreInfo", {"Count": 1})["Count"]
        assert ours.chip_memory_mib == chip["MemoryInfo"]["SizeInMiB"]


@pytest.mark.parametrize(
    ("name", "cpu", "memory_mib"),
    [
        ("trn1.2xlarge", 7910, 29317),
        ("trn1.32xlarge", 127610, 481894),
        ("p5.48xlarge", 191450, 1938410),
    ],
)
def test_allocatable_is_what_karpenter_lists(name, cpu, memory_mib):
    offered = instance_type(name).allocatable()
    assert (offered["cpu"], offered["memory"]) == (cpu, memory_mib * 2**20)
