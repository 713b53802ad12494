"""What a blueprint puts into its cluster, read from the synthesized Terraform alone."""

import json
import re
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from blueprints.eks.blueprint import EksBlueprint
from clusterfit.sources.stacks import load_stack
from generators.jobs.stack import job_files
from tests.rig.controllers.expressions import evaluate
from tests.rig.google import synthesized
from tests.rig.kube import load_objects
from tests.rig.tools import ROOT

# How each controller shows in a stack: by its chart, or by a word in its kustomization's source.
_CHARTS = {
    "volcano": "volcano",
    "kueue": "kueue",
    "jobset": "jobset",
    "kuberay-operator": "ray",
    "kubeflow-trainer": "trainjob",
    "lws": "lws",
}
_SOURCES = {"kubeflow/trainer": "pytorchjob", "kubeflow/mpi-operator": "mpijob"}
_synthesized = []


def shipped_blueprints():
    """The blueprint of each Kubernetes stack in stacks/, by name."""
    files = sorted((ROOT / "stacks").glob("*.py"))
    found = {file.stem: load_stack(str(file)).blueprint for file in files}
    return {name: blueprint for name, blueprint in found.items() if blueprint.kind != "slurm"}


def changed(blueprint, **fields):
    """A copy with other fields, validated as a new blueprint is."""
    given = {name: getattr(blueprint, name) for name in blueprint.model_fields_set}
    return type(blueprint)(**given | fields)


def with_members(blueprint):
    """A copy in which each queue that had no member has one of its own."""
    on_aws = isinstance(blueprint, EksBlueprint)
    principal = "arn:aws:iam::123456789012:role/{}" if on_aws else "user:{}@example.com"
    queues = [
        changed(queue, members=queue.members or [principal.format(queue.name)])
        for queue in blueprint.queues
    ]
    return changed(blueprint, queues=queues)


def examples(blueprint):
    """The objects of each job file, by the file's name less `.yaml`."""
    return {
        path.removesuffix(".yaml"): load_objects(text)
        for path, text in job_files(blueprint).items()
        if path.endswith(".yaml") and "/" not in path
    }


def stack_of(blueprint):
    """Synthesizes each blueprint once."""
    for stack in _synthesized:
        if stack.blueprint == blueprint:
            return stack
    _synthesized.append(Stack(blueprint))
    return _synthesized[-1]


class Stack:
    def __init__(self, blueprint):
        self.blueprint = blueprint
        with TemporaryDirectory(prefix="clusterfit-stack-") as root:
            _, self.document = synthesized(blueprint, Path(root))

    @cached_property
    def settings(self):
        """Each installed controller's chart values, or `{"args": [...]}` if it has no chart."""
        found = {}
        for release in self._releases():
            if name := _CHARTS.get(release["chart"]):
                found[name] = _values(release)
        for kustomization in self._kustomizations():
            for word, name in _SOURCES.items():
                if word in json.dumps(kustomization["resources"]):
                    found[name] = {"args": _flags(kustomization)}
        return found

    @property
    def scheduler(self):
        return next((name for name in ("volcano", "kueue") if name in self.settings), None)

    @property
    def operators(self):
        return [name for name in self.settings if name != self.scheduler]

    @cached_property
    def objects(self):
        """The objects of the stack's own chart."""
        return [each for _, values in self.own_releases for each in values.get("objects", ())]

    @cached_property
    def own_releases(self):
        """Each release of that chart, with its values, in an order of install."""
        return [(each, _values(each)) for each in self._releases() if "repository" not in each]

    def _releases(self):
        """In an order that Terraform could install them in."""
        releases = self.document["resource"]["helm_release"]
        ordered = {}

        def add(name):
            for address in releases[name].get("depends_on", ()):
                kind, _, other = address.partition(".")
                if kind == "helm_release" and other not in ordered:
                    add(other)
            ordered.setdefault(name, releases[name])

        for name in releases:
            add(name)
        return list(ordered.values())

    def _kustomizations(self):
        for step in self.document["resource"].get("terraform_data", {}).values():
            for provisioner in step.get("provisioner", ()):
                if text := provisioner["local-exec"].get("environment", {}).get("KUSTOMIZATION"):
                    yield json.loads(evaluate(text))


def merged(base, overlay):
    """As Helm merges two layers of values."""
    result = dict(base)
    for key, value in overlay.items():
        if isinstance(value, dict) and isinstance(result.get(key), dict):
            value = merged(result[key], value)
        result[key] = value
    return result


def _values(release):
    values = {}
    for layer in release.get("values", ()):
        values = merged(values, yaml.load(evaluate(layer), yaml.CSafeLoader))
    return values


def _flags(kustomization):
    patches = " ".join(patch["patch"] for patch in kustomization.get("patches", ()))
    return re.findall(r'"(--?[a-z][^"]*)"', patches)
