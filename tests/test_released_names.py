"""Names of release 0.1.0 whose modules are loaded only on first use."""

from blueprints import P5Blueprint, TpuBlueprint, TrainiumBlueprint
from blueprints.examples import gpu, neuron, tpu
from clusterfit.check.slurm import check_script
from clusterfit.sources.stacks import load_stack
from tests.rig.tools import ROOT


def test_a_blueprint_class_lists_its_examples():
    assert TrainiumBlueprint.example_kinds == neuron.KINDS
    assert P5Blueprint.example_kinds == gpu.KINDS
    assert TpuBlueprint.example_kinds == tpu.KINDS


def test_the_slurm_package_checks_a_script():
    site = load_stack(str(ROOT / "stacks/rocm.py")).cluster
    results = check_script("#!/bin/bash\n#SBATCH --partition=absent\ntrue\n", site, "rocm.py")
    assert "partition-missing" in [getattr(result, "rule", None) for result in results]
