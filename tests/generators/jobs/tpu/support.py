"""Blueprints and files that the tests of TPU jobs share."""

import re

import yaml

from blueprints import TpuBlueprint, TpuPool
from generators.jobs.stack import job_files

AWKWARD = [
    "plain",
    "",
    "two  words",
    'it\'s "quoted" \N{RIGHT SINGLE QUOTATION MARK} \\',
    "$HOME ${HOME} $(HOME) $$ $$(x) `id` !! %s",
    "line\nEOF\n}\n\ttab\r\n\n",
    "{{ x }} {% y %} ${z} %{w}",
    "~/* a,b; # -n",
    "\x01\x1b\x7f\x85 caf\N{LATIN SMALL LETTER E WITH ACUTE} \N{ROCKET}",
    "no",
    "0x10",
]


def blueprint(*jobs, pool=None, **fields):
    pool = {"accelerator": "v6e-16"} if pool is None else pool
    fields = {"project": "example-project", "zone": "us-east5-b", **fields}
    return TpuBlueprint(
        name="lab", pools=[TpuPool(name="tpu", **pool)], jobs=jobs or None, **fields
    )


def objects(declared, job):
    return list(yaml.safe_load_all(job_files(declared)[f"{job}.yaml"]))


def groups(declared, job):
    """Each replicated job with its pod and the pod's container."""
    for group in objects(declared, job)[-1]["spec"]["replicatedJobs"]:
        pod = group["template"]["spec"]["template"]
        yield group, pod, pod["spec"]["containers"][0]


def expanded(text):
    """What Kubernetes and Vertex AI make of `$$` and `$(NAME)`."""
    known = {"HOME": "EXPANDED", "x": "EXPANDED"}
    return re.sub(
        r"\$\$|\$\((\w+)\)", lambda found: known.get(found[1], found[0]) if found[1] else "$", text
    )


def program_on_path(folder, name, body):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/usr/bin/env bash\n{body}\n")
    (folder / name).chmod(0o755)


def words_in(file):
    return file.read_bytes().decode().split("\0")[:-1]
