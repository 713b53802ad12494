"""Names of release 0.1.0 that the product itself no longer uses, or loads only on first use."""

from blueprints import P5Blueprint, TpuBlueprint, TrainiumBlueprint
from blueprints.catalog.neuron import DEFAULT_AMI_RELEASE
from blueprints.examples import gpu, neuron, tpu
from clusterfit.check.slurm import check_script
from clusterfit.sources.stacks import load_stack
from tests.rig.controllers.stack import shipped_blueprints
from tests.rig.tools import ROOT


def test_a_blueprint_class_lists_its_examples():
    assert TrainiumBlueprint.example_kinds == neuron.KINDS
    assert P5Blueprint.example_kinds == gpu.KINDS
    assert TpuBlueprint.example_kinds == tpu.KINDS


def test_an_eks_blueprint_names_its_accelerator_and_its_ami():
    trainium, p5 = (shipped_blueprints()[name] for name in ("trainium", "p5"))
    assert (TrainiumBlueprint.accelerator, P5Blueprint.accelerator) == ("neuron", "nvidia")
    assert trainium.pool_ami_release == DEFAULT_AMI_RELEASE[trainium.kubernetes_version]
    assert p5.pool_ami_release is None
    release = f"{p5.kubernetes_version}.2-20260618"
    assert p5.model_copy(update={"ami_release": release}).pool_ami_release == release


def test_the_slurm_package_checks_a_script():
    site = load_stack(str(ROOT / "stacks/rocm.py")).cluster
    results = check_script("#!/bin/bash\n#SBATCH --partition=absent\ntrue\n", site, "rocm.py")
    assert "partition-missing" in [getattr(result, "rule", None) for result in results]
