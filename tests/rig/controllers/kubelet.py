"""Stands in for every node's kubelet. No container runs: a test says what becomes of each pod."""

import threading
from collections import defaultdict
from contextlib import suppress
from http.client import HTTPException

from tests.rig.controllers import pod_status
from tests.rig.controllers.logs import Log, LogServer
from tests.rig.kube import ApiError

ENDED = ("Succeeded", "Failed")
_SIGTERM_EXIT = 143


class Kubelet:
    """Starts each bound pod, and stops and removes each deleted one."""

    def __init__(self, client, certificates):
        self._client = client
        self._lock = threading.RLock()
        self._logs = defaultdict(list)
        self._timers = []
        self._closed = False
        self._server = LogServer(certificates, self._runs)
        self.reset()
        threading.Thread(target=self._follow_pods, daemon=True).start()

    def reset(self):
        self.on_start = None
        """Called with each pod that has just started, in the kubelet's thread."""
        self.history = []
        """Each change to a pod, in order: `ADDED`, `MODIFIED` or `DELETED`, and the pod."""
        self._holds = {}
        self._problem = None
        for timer in self._timers:
            timer.cancel()
        for runs in list(self._logs.values()):
            runs[-1].end()
        self._timers.clear()
        self._logs.clear()

    def close(self):
        self._closed = True
        self.reset()
        self._server.shutdown()
        self._server.server_close()

    def check(self):
        if self._problem:
            raise RuntimeError("the stand-in kubelet failed") from self._problem

    def register(self, node):
        endpoint = {"kubeletEndpoint": {"Port": self._server.server_port}}
        address = {"type": "InternalIP", "address": "127.0.0.1"}
        status = {**node["status"], "addresses": [address], "daemonEndpoints": endpoint}
        status["capacity"] = status["allocatable"]
        return self._client.create({**node, "status": status})

    def hold(self, prefix="", reason="ContainerCreating", message=""):
        """Keeps bound pods whose names start with `prefix` waiting, as for `ImagePullBackOff`."""
        self._holds[prefix] = (reason, message)

    def release(self, prefix=""):
        del self._holds[prefix]
        for pod in self._client.list("v1", "Pod"):
            self._change(pod, self._next_status)

    def write_log(self, pod, text, container=None):
        """Adds lines to the log of a pod that has started."""
        container = container or pod["spec"]["containers"][0]["name"]
        with self._lock:
            self._logs[pod["metadata"]["uid"], container][-1].write(text)

    def finish(self, *pods, exit_code=0, reason=None):
        """The containers exit. They start again in place if the pod's restartPolicy says so."""

        def status(pod):
            policy = pod["spec"]["restartPolicy"]
            if policy == "Always" or (policy == "OnFailure" and exit_code):
                return pod_status.restarted(pod, exit_code, reason)
            return pod_status.ended(pod, exit_code, reason)

        for pod in pods:
            self._change(pod, status)

    def fail(self, pod, reason, message="", disruption=None):
        """Ends a pod from outside, as for `Evicted`. `disruption` adds a DisruptionTarget."""

        def status(pod):
            ended = {**pod_status.ended(pod, _SIGTERM_EXIT), "reason": reason, "message": message}
            if disruption:
                ended["conditions"].append(
                    pod_status.condition("DisruptionTarget", True, disruption)
                )
            return ended

        self._change(pod, status)

    def _follow_pods(self):
        while not self._closed:
            with suppress(OSError, HTTPException):  # The API server ends a watch now and then.
                for change, pod in self._client.watch("v1", "Pod"):
                    if change != "ERROR":
                        self._note(change, {"apiVersion": "v1", "kind": "Pod", **pod})

    def _note(self, change, pod):
        self.history.append((change, pod))
        try:
            if change == "DELETED":
                self._end_logs(pod)
            elif self._next_status(pod):
                self._change(pod, self._next_status)
            elif pod["metadata"].get("deletionGracePeriodSeconds"):
                self._remove(pod)
        except Exception as problem:
            self._problem = problem

    def _next_status(self, pod):
        phase = pod["status"]["phase"]
        if not pod["spec"].get("nodeName") or phase in ENDED:
            return None
        if "deletionTimestamp" in pod["metadata"]:
            return pod_status.ended(pod, _SIGTERM_EXIT)
        if phase == "Running":
            return None
        for prefix, hold in list(self._holds.items()):
            if pod["metadata"]["name"].startswith(prefix):
                reported = "containerStatuses" in pod["status"]
                return None if reported else pod_status.waiting(pod, *hold)
        return pod_status.running(pod)

    def _change(self, pod, status_of):
        """Gives the pod, as it now is, the status that `status_of` makes of it."""
        with self._lock:
            while (current := self._current(pod)) and current["status"]["phase"] not in ENDED:
                if not (status := status_of(current)) or self._write(current, status):
                    return

    def _write(self, pod, status):
        version = {"resourceVersion": pod["metadata"]["resourceVersion"]}
        try:
            written = self._client.patch(pod, {"metadata": version, "status": status}, "status")
        except ApiError as error:
            if error.status in (404, 409):
                return False
            raise
        self._end_logs(pod)
        if status["phase"] == "Running":
            for container in pod["spec"]["containers"]:
                self._logs[pod["metadata"]["uid"], container["name"]].append(Log())
            if pod["status"]["phase"] == "Pending":
                self._started(written)
        return True

    def _started(self, pod):
        if seconds := pod["spec"].get("activeDeadlineSeconds"):
            message = "Pod was active on the node longer than the specified deadline"
            timer = threading.Timer(seconds, self.fail, (pod, "DeadlineExceeded", message))
            timer.daemon = True
            timer.start()
            self._timers.append(timer)
        if self.on_start:
            self.on_start(pod)

    def _remove(self, pod):
        metadata = pod["metadata"]
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
        path = self._client.path("v1", "Pod", metadata["namespace"], metadata["name"])
        try:
            self._client.request("DELETE", path, options)
        except ApiError as error:
            if error.status not in (404, 409):
                raise

    def _current(self, pod):
        """None once it has gone, even if another pod has taken its name."""
        current = self._find(pod["metadata"]["namespace"], pod["metadata"]["name"])
        return current if current and current["metadata"]["uid"] == pod["metadata"]["uid"] else None

    def _find(self, namespace, name):
        try:
            return self._client.get("v1", "Pod", name, namespace)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def _end_logs(self, pod):
        for container in pod["spec"]["containers"]:
            for log in self._logs.get((pod["metadata"]["uid"], container["name"]), ()):
                log.end()

    def _runs(self, namespace, name, container):
        with self._lock:
            pod = self._find(namespace, name)
            return list(self._logs.get((pod["metadata"]["uid"], container), ())) if pod else []
