"""Small blueprints, and their generated files."""

import re

from blueprints import Ec2Pool, P5Blueprint, TrainiumBlueprint
from generators.jobs.stack import job_files


def blueprint(instance_type, *declared, nodes=2, **fields):
    kind = TrainiumBlueprint if instance_type.startswith("trn") else P5Blueprint
    pools = [Ec2Pool(name="main", instance_type=instance_type, zone="usw2-az4", nodes=nodes)]
    required = {"name": "lab", "region": "us-west-2", "kubernetes_version": "1.35", "pools": pools}
    return kind(**{**required, "jobs": declared or None, **fields})


def files(instance_type, *declared, **fields):
    return job_files(blueprint(instance_type, *declared, **fields))


def manifests(generated):
    found = {name: text for name, text in generated.items() if name.endswith(".yaml")}
    assert found, "no job was generated, so there is nothing to test"
    return found


def succeeded(results):
    """The first pod's output, once all pods are known to have succeeded."""
    assert not any(each.returncode for each in results), "\n".join(r.stdout for r in results)
    return results[0].stdout


def losses(output, ranks):
    return [float(loss) for loss in re.findall(rf"step \d+ loss (\S+) ranks {ranks} ", output)]
