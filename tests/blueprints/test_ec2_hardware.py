"""The hardware catalog against moto's copy of EC2's own answers, and against other sources."""

import runpy

import pytest

from blueprints.catalog.ec2 import CATALOG, instance_type
from tests.rig.tools import ROOT


def test_the_table_is_what_its_script_writes():
    script = runpy.run_path(str(ROOT / "scripts/ec2_catalog.py"))
    assert script["TABLE"].read_text() == script["table"](), "run scripts/ec2_catalog.py"


def test_every_row_is_a_valid_type():
    kinds = {instance_type(name).accelerator for name in CATALOG}
    assert kinds == {"nvidia", "neuron", None}


@pytest.mark.parametrize(
    ("name", "chips", "processes", "efa", "cards", "max_pods"),
    [
        ("trn1.32xlarge", 16, 32, 8, 8, 247),
        ("trn2.48xlarge", 16, 64, 16, 16, 100),
        ("trn2u.48xlarge", 16, 64, 16, 16, 100),
        ("p5.48xlarge", 8, 8, 32, 32, 100),
        ("p6-b300.48xlarge", 8, 8, 16, 17, 198),
        ("g6e.48xlarge", 8, 8, 4, 4, 492),
        ("m6i.xlarge", 0, 0, 0, 1, 58),
    ],
)
def test_rows_agree_with_karpenter_and_neurons_manual(name, chips, processes, efa, cards, max_pods):
    ours = instance_type(name)
    assert (ours.chips, ours.processes, ours.efa_devices) == (chips, processes, efa)
    assert (ours.cards, ours.max_pods) == (cards, max_pods)


@pytest.mark.parametrize(
    ("name", "cpu", "memory_mib"),
    [
        ("m5.large", 1930, 6903),
        ("trn1.2xlarge", 7910, 29317),
        ("trn1.32xlarge", 127610, 481894),
        ("p5.48xlarge", 191450, 1938410),
    ],
)
def test_allocatable_is_what_karpenter_lists(name, cpu, memory_mib):
    offered = instance_type(name).allocatable()
    assert (offered["cpu"], offered["memory"]) == (cpu, memory_mib * 2**20)
