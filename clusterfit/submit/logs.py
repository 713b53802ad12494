"""A job's output: all ranks merged, or one of them."""

import re
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from clusterfit.errors import InputError
from clusterfit.kubernetes.client import Api, Object, RefusedError
from clusterfit.submit.causes import cause_of
from clusterfit.submit.failures import Cause
from clusterfit.submit.jobs import LiveJob, read_job
from clusterfit.submit.pods import Pod
from clusterfit.submit.scene import Scene

POLL_SECONDS = 2.0
MAX_STREAMS = 64
"""Each is a kubectl process."""
_EXPLAIN_EVERY = 5
_MAX_FAILED_POLLS = 30
_STAMPED = re.compile(r"(\d{4}-\d\d-\d\dT[\d:.]+)\S* (.*)", re.DOTALL)


class Output(NamedTuple):
    line: Callable[[str], None]
    """Takes what the job prints."""
    note: Callable[[str], None]
    cause: Callable[[str, Cause], None]
    """Takes a job's name, and why it waits."""


class _Container:
    """Reads one container's lines, each once, over restarts and broken connections."""

    def __init__(
        self, api: Api, pod: Pod, name: str, prefix: str, note: Callable[[str], None]
    ) -> None:
        self._api, self._prefix, self._note = api, prefix, note
        self._command = ("logs", f"--namespace={pod.namespace}", pod.name, f"--container={name}")
        self._seen = ""
        self._restarts = 0
        self._complete = False
        self._process: subprocess.Popen[bytes] | None = None
        self._thread: threading.Thread | None = None

    def lines(self, status: Object, follow: bool = False) -> Iterator[tuple[str, str]]:
        """The time and the text of each line that has not been given yet."""
        if status.get("restartCount", 0) > self._restarts:
            yield from self._read("--previous")
        self._restarts = status.get("restartCount", 0)
        yield from self._read(f"--follow={follow}")
        self._complete = "terminated" in status["state"]

    def _read(self, option: str) -> Iterator[tuple[str, str]]:
        since = [f"--since-time={self._seen[:19]}Z"] if self._seen else []
        given = self._seen
        with self._api.stream(*self._command, "--timestamps", option, *since) as process:
            self._process = process
            for raw in process.stdout or ():
                line = raw.decode(errors="replace").removesuffix("\n")
                found = _STAMPED.fullmatch(line)
                # A run before the last may have been cleared away, and a pod may just have gone.
                if not found and option != "--previous" and "(NotFound)" not in line:
                    self._note(f"{self._prefix}kubectl logs: {line}")
                elif found and found[1] > given:
                    self._seen = max(self._seen, found[1])
                    yield found[1], f"{self._prefix}{found[2]}"

    def follow(self, status: Object, write: Callable[[str], None]) -> None:
        if self._thread and self._thread.is_alive():
            return
        if self._complete and status.get("restartCount", 0) == self._restarts:
            return

        def copy() -> None:
            for _, line in self.lines(status, follow=True):
                write(line)

        self._thread = threading.Thread(target=copy, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        while self._thread and self._thread.is_alive():
            if self._process:
                self._process.terminate()
            self._thread.join(0.1)


class JobLogs:
    def __init__(self, scene: Scene, job: LiveJob, output: Output, rank: int | None = None) -> None:
        self._scene, self._job, self._output, self._rank = scene, job, output, rank
        self._containers: dict[tuple[str, str], _Container] = {}
        self._lock = threading.Lock()
        self._said: set[str] = set()
        self._broken: BrokenPipeError | None = None

    def show(self) -> None:
        """What has been printed so far. It waits only while nothing has started."""
        for job in self._polls():
            if job.ended or any(self._started(job)):
                if not any(self._started(job)):
                    self._note_once(f"{job.name} has {job.state}, and its pods are gone.")
                self._write_rest(job)
                return

    def follow(self) -> LiveJob | None:
        """Streams until the job ends, and gives it. None if it was deleted first."""
        try:
            for job in self._polls():
                if self._broken:
                    raise self._broken
                if job.ended:
                    self._stop()
                    self._write_rest(job)
                    return job
                for container, status in self._started(job, most=MAX_STREAMS):
                    container.follow(status, self._write)
        finally:
            self._stop()
        return None

    def _polls(self) -> Iterator[LiveJob]:
        job: LiveJob | None = self._job
        waits = failures = 0
        while job:
            self._refuse_missing_rank(job)
            yield job
            try:
                waits = waits + 1 if job.state in ("waiting", "starting") else 0
                # A job that starts at once needs no explanation.
                if waits % _EXPLAIN_EVERY == 2:
                    self._explain(job)
                time.sleep(POLL_SECONDS)
                job, failures = read_job(self._scene.reader, job.body), 0
            except (InputError, RefusedError) as error:
                if (failures := failures + 1) > _MAX_FAILED_POLLS:
                    raise
                self._note_once(f"Asking again, after: {getattr(error, 'cause', error)}")
                time.sleep(POLL_SECONDS)
        self._output.note(f"{self._job.name} was deleted.")

    def _explain(self, job: LiveJob) -> None:
        cause = cause_of(job, self._scene.again())
        if cause and cause.id != "new" and cause.message not in self._said:
            self._said.add(cause.message)
            self._output.cause(job.name, cause)

    def _refuse_missing_rank(self, job: LiveJob) -> None:
        last = max((pod.rank for pod in job.pods), default=0)
        if job is self._job and job.state == "running" and (self._rank or 0) > last:
            raise InputError(f"{job.name} has no rank {self._rank}", f"give one from 0 to {last}")

    def _started(
        self, job: LiveJob, most: int | None = None
    ) -> Iterator[tuple[_Container, Object]]:
        pods = [pod for pod in job.pods if self._rank in (None, pod.rank)]
        if most and len(pods) > most:
            self._note_once(f"Following the first {most} ranks. Use --rank for another.")
        for pod in pods[:most]:
            main = pod.body["spec"]["containers"][0]["name"]
            for status in pod.containers:
                if "waiting" in status["state"] and not status.get("restartCount"):
                    continue
                name, key = status["name"], (pod.body["metadata"]["uid"], status["name"])
                if key not in self._containers:
                    label = [str(pod.rank)] if self._rank is None else []
                    label += [] if name == main else [name]
                    prefix = f"[{' '.join(label)}] " if label else ""
                    self._containers[key] = _Container(
                        self._scene.reader.api, pod, name, prefix, self._note_once
                    )
                yield self._containers[key], status

    def _write_rest(self, job: LiveJob) -> None:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(8) as pool:
            logs = pool.map(lambda each: list(each[0].lines(each[1])), list(self._started(job)))
            lines = [line for log in logs for line in log]
        for _, line in sorted(lines, key=lambda line: line[0]):
            self._write(line)

    def _write(self, line: str) -> None:
        with self._lock:
            try:
                self._output.line(line)
            except BrokenPipeError as error:
                # As after `| head`. Only the main thread can end the command.
                self._broken = error

    def _note_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._output.note(text)

    def _stop(self) -> None:
        for container in self._containers.values():
            container.stop()
