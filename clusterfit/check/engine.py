"""Runs the rules over files. All are read first, since one may define what another needs."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import yaml

from blueprints.resolved.cluster import Cluster
from blueprints.resolved.site import Site
from blueprints.validation.faults import nearest, quoted
from clusterfit.check.checks import Check
from clusterfit.check.context import Context
from clusterfit.check.files import Source, reported, sources
from clusterfit.check.report import Report
from clusterfit.check.rulebook import CHECKS
from clusterfit.check.rules.references import BUILT_IN_GROUPS, KIND_NOT_INSTALLED
from clusterfit.check.slurm import check_script
from clusterfit.check.slurm.rules import DIRECTIVE_INVALID
from clusterfit.findings import Finding, Result, Unchecked
from clusterfit.inputs.documents import Map
from clusterfit.kubernetes.defined import GROUP_OF
from clusterfit.kubernetes.pods import is_unknown
from clusterfit.kubernetes.readers.kinds import INERT_KINDS, KINDS, Kind
from clusterfit.kubernetes.readers.objects import Manifest, manifest
from clusterfit.kubernetes.readers.values import word
from clusterfit.kubernetes.readers.vertex import read_vertex_job
from clusterfit.kubernetes.schema.fields import FIELD_INVALID, FieldCheck
from clusterfit.kubernetes.workload import VertexJob, Workload

_UNKNOWN_CLUSTER = Cluster("", None, None, None, None, None, None, None, None)


class Options(NamedTuple):
    """What the user says beside the files and the cluster.

    `stack` is the blueprint's path, for repairs. `values` fills `envsubst` variables, and
    `namespace` is that of objects which name none. `scripts` are the paths of scripts that the
    jobs run from their images.
    """

    stack: str = "the blueprint"
    values: Mapping[str, str] | None = None
    namespace: str = "default"
    jaxlib: str | None = None
    scripts: Sequence[str | os.PathLike[str]] = ()


def check_paths(
    paths: Iterable[str | os.PathLike[str]],
    cluster: Cluster | Site | None,
    *,
    stack: str = "the blueprint",
    values: Mapping[str, str] | None = None,
    namespace: str = "default",
    jaxlib: str | None = None,
    scripts: Sequence[str | os.PathLike[str]] = (),
) -> Report:
    """Check files, folders or `-` against a resolved blueprint or a snapshot.

    With no cluster, only the checks that need none are run. `Options` describes the rest.
    """
    files = sources([os.fspath(path) for path in paths])
    return check_sources(files, cluster, Options(stack, values, namespace, jaxlib, scripts))


def check_texts(texts: Mapping[str, str], cluster: Cluster | Site | None, **options: Any) -> Report:
    """As `check_paths`, for files that are in memory. Each key is a name for the findings."""
    files = [Source(name, named=True, text=text) for name, text in texts.items()]
    return check_sources(files, cluster, Options(**options))


def check_objects(
    objects: Iterable[Mapping[str, Any]],
    cluster: Cluster | None,
    *,
    name: str = "<job>",
    **options: Any,
) -> Report:
    """As `check_paths`, for Kubernetes objects. Lines are those of `yaml.safe_dump_all`."""
    return check_texts({name: yaml.safe_dump_all(objects, sort_keys=False)}, cluster, **options)


def check_sources(files: list[Source], cluster: Cluster | Site | None, options: Options) -> Report:
    for source in files:
        source.read(options.values or {}, cluster if isinstance(cluster, Cluster) else None)
    scripts = [Source(os.fspath(path), named=True) for path in options.scripts]
    for source in scripts:
        source.read_script()
    if isinstance(cluster, Site):
        checked = _check_scripts(files, cluster, options.stack)
    else:
        context = Context(cluster or _UNKNOWN_CLUSTER, options.stack, options.jaxlib)
        context.scripts = {each.name: each.script for each in scripts if each.script is not None}
        checks = [check for check in CHECKS if cluster or not check.needs_cluster]
        checked = _check_manifests(files, context, checks, options.namespace)
        checked += sum(_check_other(source, context, checks) for source in files)
    results = reported([*files, *scripts])
    findings = tuple(result for result in results if isinstance(result, Finding))
    return Report(checked, findings, tuple(each for each in results if isinstance(each, Unchecked)))


def _check_other(source: Source, context: Context, checks: list[Check]) -> bool:
    """Whether the file is a script or a Dockerfile, and has been checked."""
    text = source.dockerfile if source.script is None else source.script
    if text is None:
        return False
    if context.cluster is not _UNKNOWN_CLUSTER:
        if source.script is None:
            reason = "this is a Dockerfile: check it with clusterfit lint"
        else:
            reason = (
                "this is a shell script: check it against a Slurm site, or give it with --script"
            )
        source.results.append(Unchecked(1, reason))
        return False
    context.defined.file = source.name
    for check in checks:
        if run := check.dockerfile if source.script is None else check.script:
            source.results += run(text, context)
    return True


def _check_scripts(files: list[Source], site: Site, stack: str) -> int:
    for source in files:
        if source.script is not None:
            source.results += check_script(source.script, site, stack)
            if source.windows_line_ends:
                message = "the script has Windows line ends, which sbatch refuses"
                fix = "save it with Unix line ends, for example with dos2unix"
                source.results.append(DIRECTIVE_INVALID.error(1, message, fix))
        elif source.documents and source.named:
            reason = f"{site.name} is a Slurm site, and this is not a batch script"
            source.results.append(Unchecked(1, reason))
    return sum(source.script is not None for source in files)


def _check_manifests(
    files: list[Source], context: Context, checks: list[Check], namespace: str
) -> int:
    objects = [(source, found) for source in files for found in _objects(source, namespace)]
    for _, found in objects:
        if isinstance(found, Manifest):
            context.defined.add(found)
    jobs: list[tuple[Source, Workload | VertexJob]] = []
    for source, found in objects:
        context.defined.file = source.name
        if job := _workload(found, source, context) if isinstance(found, Manifest) else found:
            jobs.append((source, job))
    return sum(_check_job(job, source, context, checks) for source, job in jobs)


def _check_job(
    job: Workload | VertexJob, source: Source, context: Context, checks: list[Check]
) -> bool:
    """Whether it counts as a workload. A PodGroup does not, if its pods are counted."""
    context.defined.file = source.name
    if isinstance(job, VertexJob):
        for check in checks:
            if check.vertex:
                source.results += check.vertex(job, context)
        return True
    source.results += job.notes
    for check in checks:
        if check.workload:
            source.results += check.workload(job, context)
    return not (job.gathers_pods and context.members(job))


def _objects(source: Source, namespace: str) -> Iterator[Manifest | VertexJob]:
    for value, line in source.documents:
        if isinstance(value, Map) and _is_object(value):
            yield manifest(value, source.name, namespace)
        elif isinstance(value, Map) and (job := read_vertex_job(value)):
            yield job
        elif source.named:
            source.results.append(Unchecked(line, _what_it_is(value)))


def _is_object(value: Map) -> bool:
    if word(value, "kind") and word(value, "apiVersion"):
        return True
    return "spec" in value and ("kind" in value or "apiVersion" in value)


def _what_it_is(value: Any) -> str:
    if isinstance(value, Map):
        return "this has no apiVersion and kind, and is not a Vertex AI job"
    return "this is not a mapping, so it is not a job"


def _workload(found: Manifest, source: Source, context: Context) -> Workload | None:
    kind = KINDS.get((found.group, found.kind))
    if kind is None:
        source.results += _other_kind(found)
        return None
    fields = FieldCheck(found.body, kind.spec, custom=found.group not in BUILT_IN_GROUPS)
    source.results += (*_version(found, kind), *fields.results)
    workload = kind.read(found, context.defined)
    if not fields.complete:
        return workload._replace(pod_sets=(), notes=())
    context.add_members(workload, source.name)
    return workload


def _version(found: Manifest, kind: Kind) -> Iterator[Finding]:
    written = word(found.body, "apiVersion")
    served = f"{found.group}/{kind.version}".lstrip("/")
    if kind.version and written and written != served and not is_unknown(written):
        message = f"{found.kind} is served as {served}, not as {quoted(written)}"
        line = found.body.line_of("apiVersion")
        yield KIND_NOT_INSTALLED.error(line, message, f"set apiVersion to {served}")


def _other_kind(found: Manifest) -> Iterator[Result]:
    line, version = found.body.line_of("kind"), word(found.body, "apiVersion")
    if found.kind in INERT_KINDS or GROUP_OF.get(found.kind) == found.group:
        return
    groups = [group for group, kind in KINDS if kind == found.kind]
    near = nearest(
        found.kind.strip(), (kind for group, kind in KINDS if group == found.group), 0.85
    )
    if not (found.kind and version):
        key = "apiVersion" if found.kind else "kind"
        yield FIELD_INVALID.error(line, f"the object has no {key}", f"add {key}")
    elif is_unknown(version + found.kind):
        yield Unchecked(line, "the kind is not filled in")
    elif groups and (found.group in (*BUILT_IN_GROUPS, "extensions")):
        message = f"{quoted(version)} has no kind {found.kind}"
        served = f"{groups[0]}/{KINDS[groups[0], found.kind].version or 'VERSION'}".lstrip("/")
        yield KIND_NOT_INSTALLED.error(line, message, f"set apiVersion to {served}")
    elif near:
        message = f"{quoted(version)} has no kind {quoted(found.kind)}"
        yield KIND_NOT_INSTALLED.error(line, message, f"write {near}")
    else:
        yield Unchecked(line, f"{found.kind} ({version}) is not a kind that can be checked")
