"""Kubeflow's TrainJob, merged with its runtime into the JobSet that the operator makes."""

from typing import Any

from blueprints.resolved.cluster import VOLCANO_ANNOTATION
from clusterfit.findings import Unchecked
from clusterfit.inputs.documents import Map, Seq
from clusterfit.kubernetes.defined import Defined
from clusterfit.kubernetes.pods import Text
from clusterfit.kubernetes.readers.jobset import read_jobset
from clusterfit.kubernetes.readers.kubeflow import MPI_VOLUMES
from clusterfit.kubernetes.readers.objects import Manifest
from clusterfit.kubernetes.readers.values import mapping, mappings, text, text_map, texts, word
from clusterfit.kubernetes.workload import PodSet, Workload

_STEP = "trainer.kubeflow.org/trainjob-ancestor-step"
_NODE = "node"
_PORT = "29500"


def read_train_job(source: Manifest, defined: Defined) -> Workload:
    reference = mapping(source.spec, "runtimeRef")
    kind, name = word(reference, "kind", "ClusterTrainingRuntime"), word(reference, "name")
    runtime = defined.find(kind, name, source.namespace.value)
    if runtime is None:
        reason = f'its pods come from {kind} "{name}": give that file too, to have them checked'
        return source.workload()._replace(notes=(Unchecked(reference.line, reason),))
    spec = _copy(runtime.spec, None if runtime.file == source.file else reference.line)
    policy, trainer = mapping(spec, "mlPolicy"), mapping(source.spec, "trainer")
    jobset = mapping(spec, "template")
    _apply_patches(jobset, source.spec)
    nodes = _apply_trainer(mappings(mapping(jobset, "spec"), "replicatedJobs"), policy, trainer)
    workload = read_jobset(source._replace(body=jobset), defined)
    annotations = workload.annotations | text_map(source.spec, "annotations")
    processes = _processes(policy, trainer)
    return source.workload()._replace(
        pod_sets=tuple(
            pods._replace(injected={**pods.injected, **_injected(policy, pods, processes)})
            if pods.name == nodes
            else pods
            for pods in workload.pod_sets
        ),
        cooperative=True,
        launcher="mpi" if "mpi" in policy else None,
        processes_per_node=processes,
        volcano_queue=annotations.get(VOLCANO_ANNOTATION),
        queue_field=f"the annotation {VOLCANO_ANNOTATION}",
        makes_gang="volcano" in mapping(spec, "podGroupPolicy"),
        derived_names=workload.derived_names,
        own_claims=workload.own_claims | MPI_VOLUMES,
    )


def _copy(value: Any, line: int | None) -> Any:
    """A deep copy, all of it at `line` if one is given: another file's lines would mislead."""
    if isinstance(value, Map):
        entries = Map(line or value.line)
        for key, item in value.items():
            entries[key], entries.lines[key] = _copy(item, line), line or value.line_of(key)
        return entries
    if isinstance(value, Seq):
        items = Seq(line or value.line)
        items += (_copy(item, line) for item in value)
        items.lines = [line or each for each in value.lines]
        return items
    return str(value) if line and isinstance(value, str) else value


def _put(target: Map, key: str, source: Map, source_key: str | None = None) -> None:
    source_key = source_key or key
    if source.get(source_key) is not None:
        target[key], target.lines[key] = _copy(source[source_key], None), source.line_of(source_key)


def _merge(target: Map, patch: Map, keys: tuple[str, ...] | None = None) -> None:
    """A strategic merge: mappings by key, lists of named things by name, the rest replaced."""
    for key in patch if keys is None else keys:
        old, new = target.get(key), patch.get(key)
        if isinstance(old, Map) and isinstance(new, Map):
            _merge(old, new)
        elif isinstance(old, Seq) and (named := mappings(patch, key)) and "name" in named[0]:
            _merge_named(old, named, "mountPath" if key == "volumeMounts" else "name")
        else:
            _put(target, key, patch)


def _merge_named(items: Seq, patches: list[Map], key: str) -> None:
    known = {word(item, key): item for item in items if isinstance(item, Map)}
    for patch in patches:
        if word(patch, key) in known:
            _merge(known[word(patch, key)], patch)
        else:
            items.append(_copy(patch, None))
            items.lines.append(patch.line)


def _apply_patches(jobset: Map, spec: Map) -> None:
    """Each release of the API has had its own field for changing the runtime's pods."""
    for patch in mappings(spec, "runtimePatches"):
        _merge(jobset, mapping(patch, "trainingRuntimeSpec", "template"))
    for job in mappings(mapping(jobset, "spec"), "replicatedJobs"):
        template = mapping(job, "template", "spec", "template")
        for override in mappings(spec, "podTemplateOverrides"):
            if _targets(override, job):
                _merge(template, override, ("metadata", "spec"))
        for override in mappings(spec, "podSpecOverrides"):
            if _targets(override, job):
                _merge(mapping(template, "spec"), override)


def _targets(override: Map, job: Map) -> bool:
    names = [word(target, "name") for target in mappings(override, "targetJobs")]
    return word(job, "name") in names + [name.value for name in texts(override, "targetJobs")]


def _apply_trainer(jobs: list[Map], policy: Map, trainer: Map) -> str:
    """Write `spec.trainer` into the jobs. Returns the name of the one that has the nodes."""
    steps = (
        job
        for job in jobs
        if mapping(job, "template", "metadata", "labels").get(_STEP) == "trainer"
    )
    step = next(steps, Map())
    _merge(_node_container(step), trainer, ("image", "command", "args", "env"))
    nodes = (
        next((job for job in jobs if job.get("name") == _NODE), step) if "mpi" in policy else step
    )
    launcher_is_node = mapping(policy, "mpi").get("runLauncherAsNode") is True
    resources = Map()
    _put(resources, "resources", trainer, "resourcesPerNode")
    for job in (step, nodes) if launcher_is_node else (step,):
        _merge(_node_container(job), resources)
    size = mapping(nodes, "template", "spec")
    for key in ("parallelism", "completions"):
        _put(size, key, policy, "numNodes")
        _put(size, key, trainer, "numNodes")
        if launcher_is_node and type(size.get(key)) is int:
            size[key] = max(size[key] - 1, 1)
    return word(nodes, "name")


def _node_container(job: Map) -> Map:
    containers = mappings(mapping(job, "template", "spec", "template", "spec"), "containers")
    return next((each for each in containers if each.get("name") == _NODE), Map())


def _processes(policy: Map, trainer: Map) -> Text | None:
    places = (trainer, mapping(policy, "torch"), mapping(policy, "mpi"))
    return next(filter(None, (text(place, "numProcPerNode") for place in places)), None)


def _injected(policy: Map, pods: PodSet, processes: Text | None) -> dict[str, str | None]:
    nodes = None if pods.total is None else str(pods.total)
    if "torch" in policy:
        return {
            "PET_NNODES": nodes,
            "PET_NPROC_PER_NODE": processes.value if processes else "auto",
            "PET_NODE_RANK": None,
            "PET_MASTER_ADDR": pods.host(),
            "PET_MASTER_PORT": _PORT,
        }
    if "jax" in policy:
        return {
            "JAX_NUM_PROCESSES": nodes,
            "JAX_PROCESS_ID": None,
            "JAX_COORDINATOR_ADDRESS": pods.host() and f"{pods.host()}:{_PORT}",
        }
    return {}
