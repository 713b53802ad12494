"""The four commands on a Kubernetes cluster."""

from functools import cached_property

import click

from blueprints.resolved.cluster import Cluster
from blueprints.validation.faults import quoted
from clusterfit.errors import InputError
from clusterfit.kubernetes.client import Api, Object, RefusedError
from clusterfit.sources.stacks import Stack
from clusterfit.submit import kinds
from clusterfit.submit.backend import Target, accept, note
from clusterfit.submit.capacity import pod_specs
from clusterfit.submit.causes import cause_of
from clusterfit.submit.identity import refuse_other_cluster, user_name
from clusterfit.submit.jobs import LiveJob, read_jobs
from clusterfit.submit.logs import JobLogs, Output
from clusterfit.submit.plans import Plan, plan
from clusterfit.submit.reader import Reader
from clusterfit.submit.report import Report
from clusterfit.submit.request import Request
from clusterfit.submit.scene import Scene
from clusterfit.submit.sending import delete, jobs_among, send
from clusterfit.submit.status import cluster_report, job_row
from generators.jobs.files import as_yaml
from generators.jobs.pod import FILES_PATH
from generators.kubernetes.manifests import manifest


class Kubernetes:
    def __init__(self, stack: Stack, cluster: Cluster, target: Target) -> None:
        self._stack, self._cluster, self._target = stack, cluster, target
        self._names: dict[str, set[str]] = {}
        self._submitted: dict[str, LiveJob] = {}

    @cached_property
    def _scene(self) -> Scene:
        api = Api(self._target.kubeconfig, self._target.context)
        scene = Scene(Reader(api), self._cluster, self._target.namespace)
        refuse_other_cluster(self._stack, scene)
        return scene

    def dry_run(self, request: Request) -> str:
        planned = self._plan(request)
        if planned.upload:
            note(f"A real run first uploads the source to {planned.upload.url}.")
        return as_yaml(*planned.objects)

    def _plan(self, request: Request) -> Plan:
        planned = plan(self._stack, self._cluster, request, lambda _: ())
        accept(planned.report, planned.archive)
        return planned

    def submit(self, request: Request) -> list[str]:
        planned = self._with_free_names(self._plan(request), request)
        api = self._scene.reader.api
        if planned.archive and planned.upload:
            # The progress bar and the cloud's SDK are slow to load.
            from clusterfit.submit.buckets import upload

            upload(planned.archive.data, planned.upload)
        try:
            made = send(api, planned.objects, user_name(api), note)
        except RefusedError as refusal:
            if "cannot create resource" in str(refusal):
                raise
            note(f"error: the cluster refused the job: {refusal}")
            note("  fix: correct what it names. Nothing was left in the cluster.")
            raise SystemExit(1) from None
        for body in made:
            job = LiveJob(body, kinds.kind_of(body) or kinds.POD, ())
            self._submitted[job.name] = job
            note(f"Submitted the {job.kind.kind} {job.name} to namespace {job.namespace}.")
        return list(self._submitted)

    def _with_free_names(self, planned: Plan, request: Request) -> Plan:
        """A name that was derived gets a number. One that was given is never changed."""
        for body in jobs_among(planned.objects):
            name, namespace = body["metadata"].get("name"), body["metadata"]["namespace"]
            if name not in self._taken(namespace):
                continue
            if request.job is None and "name" not in request.fields:
                return plan(self._stack, self._cluster, request, self._taken)
            rename = "rename it in the file" if request.file else "give another --name"
            fix = f"{rename}, or remove that job with `{self._target.command('cancel', name)}`"
            raise InputError(f"a job {quoted(name)} already exists in namespace {namespace}", fix)
        return planned

    def _taken(self, namespace: str) -> set[str]:
        if namespace not in self._names:
            self._names[namespace] = {job.name for job in read_jobs(self._scene.reader, namespace)}
        return self._names[namespace]

    def status(self, name: str | None) -> Report:
        if name is None:
            return cluster_report(self._target.stack, self._scene)
        return Report(self._target.stack, [job_row(self._scene.find(name), self._scene)])

    def logs(self, name: str, rank: int | None) -> None:
        self._logs(name, rank).show()

    def follow(self, name: str, rank: int | None) -> bool:
        job = self._logs(name, rank).follow()
        if job is None:
            return False
        note(f"{job.name} {job.state}.")
        if cause := cause_of(job, self._scene.again()):
            self._target.explain(job.name, cause)
        return job.state == "succeeded"

    def _logs(self, name: str, rank: int | None) -> JobLogs:
        job = self._submitted.get(name) or self._scene.find(name)
        if job.kind == kinds.CRON_JOB:
            cause = f"the CronJob {quoted(job.name)} has no output of its own"
            raise InputError(cause, f"name one of its runs, which begin with {job.name}-")
        return JobLogs(self._scene, job, Output(click.echo, note, self._target.explain), rank)

    def cancel(self, name: str) -> None:
        job, api = self._scene.find(name), self._scene.reader.api
        note(f"Deleting the {job.kind.kind} {job.name}, and waiting for its pods to end.")
        # A PodGroup does not own its pods, and `kubectl apply` gives a job's PodGroup no owner.
        loose = [pod.body for pod in job.pods] if job.kind == kinds.POD_GROUP else []
        loose += [
            part
            for part in job.parts
            if part["kind"] == "PodGroup" and not part["metadata"].get("ownerReferences")
        ]
        for body in (job.body, *loose, *_own_files(job)):
            delete(api, body)


def _own_files(job: LiveJob) -> list[Object]:
    """The ConfigMap of a generated job, which has no owner either if `kubectl apply` made it."""
    containers = (each for spec in pod_specs(job.body) for each in spec["containers"])
    mounts = (mount for each in containers for mount in each.get("volumeMounts") or ())
    if any((mount["name"], mount["mountPath"]) == ("files", FILES_PATH) for mount in mounts):
        return [manifest("v1", "ConfigMap", f"{job.name}-files", job.namespace)]
    return []
