import json
import os
import shlex

import pytest
import yaml

from blueprints import GcsVolume, JaxSmoke, Job
from blueprints.catalog.tpu import shape
from blueprints.catalog.vertex import TOPOLOGIES, shape_fault
from generators.jobs import export_job
from generators.jobs.stack import job_files
from tests.generators.jobs.tpu.support import (
    AWKWARD,
    blueprint,
    expanded,
    program_on_path,
    words_in,
)
from tests.rig.tools import run, tool_python

PARSE = """
import json, sys
from google.cloud.aiplatform_v1.types import CustomJobSpec
for spec in json.load(sys.stdin):
    try:
        pool = CustomJobSpec.from_json(json.dumps(spec)).worker_pool_specs[0]
        print(pool.machine_spec.machine_type, pool.machine_spec.tpu_topology, pool.replica_count)
    except Exception as error:
        print(type(error).__name__)
"""
SHAPES = [(machine, topology) for machine in TOPOLOGIES for topology in TOPOLOGIES[machine]]


def own(**fields):
    return Job(
        **{"name": "own", "image": "example.com/t:1", "command": ["python", "t.py"], **fields}
    )


def spec_of(job, **fields):
    return yaml.safe_load(export_job(blueprint(job, **fields), job.name, "vertex"))


def container_of(job, **fields):
    return spec_of(job, **fields)["workerPoolSpecs"][0]["containerSpec"]


def start(container, tmp_path, root="/nowhere"):
    """Runs the container's command as Vertex AI would, with `root` moved into the test's folder."""
    env = {one["name"]: expanded(one["value"]) for one in container["env"]}
    env = {name: text.replace(root, f"{tmp_path}{root}") for name, text in env.items()}
    command = [word.replace(root, f"{tmp_path}{root}") for word in container["command"]]
    run(*command, env={**env, "PATH": f"{tmp_path}/bin:{os.environ['PATH']}"})


@pytest.mark.integration
def test_googles_own_type_takes_every_shape_with_one_replica():
    specs = [
        spec_of(
            JaxSmoke(max_restarts=index % 2),
            pool={"machine_type": machine, "topology": topology, "capacity": "spot"},
        )
        for index, (machine, topology) in enumerate(SHAPES)
    ]
    specs.append({**specs[0], "privileged": True})
    parsed = run(tool_python("tpu"), "-c", PARSE, stdin=json.dumps(specs)).stdout.splitlines()
    assert parsed == [*(f"{machine} {topology} 1" for machine, topology in SHAPES), "ParseError"]


def test_every_offered_shape_is_a_real_one():
    assert all(shape(*one) and shape_fault(*one) is None for one in SHAPES)


@pytest.mark.parametrize(
    ("machine", "topology", "hint"),
    [
        ("ct5p-hightpu-4t", "2x2x1", "ct6e-standard-4t"),
        ("ct5lp-hightpu-8t", "4x4", "2x4, or the machine type ct5lp-hightpu-4t"),
        ("ct6e-standard-1t", None, "1x1"),
    ],
)
def test_a_refused_shape_comes_with_one_that_is_offered(machine, topology, hint):
    assert hint in shape_fault(machine, topology)[1]


def test_a_plain_job_is_written_plainly():
    assert spec_of(own(env={"EPOCHS": "3"})) == {
        "workerPoolSpecs": [
            {
                "machineSpec": {"machineType": "ct6e-standard-4t", "tpuTopology": "4x4"},
                "replicaCount": 1,
                "containerSpec": {
                    "imageUri": "example.com/t:1",
                    "command": ["python", "t.py"],
                    "env": [
                        {"name": "PJRT_DEVICE", "value": "TPU"},
                        {"name": "DATA_CACHE", "value": "/scratch/shards"},
                        {"name": "EPOCHS", "value": "3"},
                    ],
                },
            }
        ],
        "scheduling": {"disableRetries": True},
    }


def test_any_text_reaches_the_program(tmp_path):
    env = {f"V{index}": text for index, text in enumerate(AWKWARD)}
    values = " ".join(f'"${{{name}?}}"' for name in env)
    program_on_path(tmp_path / "bin", "show", f"printf '%s\\0' \"$@\" {values} >{tmp_path}/seen")
    container = container_of(own(command=["show", *AWKWARD], env=env))
    assert all(one["value"] for one in container["env"])
    start(container, tmp_path)
    assert words_in(tmp_path / "seen") == AWKWARD * 2


def test_an_example_brings_its_script(tmp_path):
    program_on_path(tmp_path / "bin", "python3", f'cp "$1" {tmp_path}/ran')
    start(container_of(JaxSmoke()), tmp_path, root="/opt/clusterfit")
    on_gke = next(yaml.safe_load_all(job_files(blueprint(JaxSmoke()))["jax-smoke.yaml"]))
    assert (tmp_path / "ran").read_text() == on_gke["data"]["jax_smoke.py"]


def test_a_bucket_is_where_the_job_expects_it(tmp_path):
    job = own(command=["true"], mounts={"data": f"{tmp_path}/my data/in/"})
    start(container_of(job, volumes=[GcsVolume(name="data", bucket="lab-data")]), tmp_path)
    assert str((tmp_path / "my data/in").readlink()) == "/gcs/lab-data"


def test_the_spec_starts_with_its_command():
    text = export_job(blueprint(own(), tags={"team": "vision"}), "own", "vertex")
    assert shlex.split(text.splitlines()[0].removeprefix("# ")) == [
        *("gcloud", "ai", "custom-jobs", "create", "--project=example-project"),
        *("--region=us-east5", "--display-name=own", "--labels=team=vision", "--config=own.yaml"),
    ]
