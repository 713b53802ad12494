"""Asks the real kube-scheduler which pods it binds to which nodes."""

from copy import deepcopy
from dataclasses import dataclass, field

from tests.rig.kube import ApiError, load_objects
from tests.rig.pods import pods_of
from tests.rig.tools import wait_for

PROBE = "rig-probe"


def node(name, labels=None, taints=(), allocatable=None):
    """A ready Node. A taint is a dict, or text such as `key=value:NoSchedule`."""
    resources = {"pods": "110", **{key: str(value) for key, value in (allocatable or {}).items()}}
    kubelet_labels = {
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
    }
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {**kubelet_labels, **(labels or {})}},
        "spec": {"taints": [_taint(taint) for taint in taints]},
        "status": {
            "allocatable": resources,
            "capacity": resources,
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def daemon_set(name, namespace="kube-system", requests=None, **pod_spec):
    """A DaemonSet with one container. `pod_spec` takes `tolerations`, `affinity` and the like."""
    container = {"name": "main", "image": "none", "resources": {"requests": requests or {}}}
    labels = {"name": name}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container], **pod_spec}}
    return {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"selector": {"matchLabels": labels}, "template": template},
    }


def _taint(taint):
    if isinstance(taint, dict):
        return taint
    pair, effect = taint.rsplit(":", 1)
    key, _, value = pair.partition("=")
    return {"key": key, "value": value, "effect": effect}


@dataclass
class Verdict:
    bound: dict = field(default_factory=dict)
    """Each job pod that was bound, and its node."""
    unbound: dict = field(default_factory=dict)
    """Each pod that was not, a DaemonSet's included, and the scheduler's or the server's reason."""
    daemons: dict = field(default_factory=dict)
    """Each DaemonSet, and the nodes that its pods were bound to."""

    @property
    def fits(self):
        return bool(self.bound or self.daemons) and not self.unbound


class Judge:
    """Owns a control plane, and leaves it empty after each question.

    Pods go to the default scheduler whichever they name, so gangs and queues are not judged.
    Namespaces and service accounts are made as needed.
    """

    def __init__(self, kube):
        self.kube = kube
        kube.start_scheduler()

    def schedule(self, nodes, *manifests, claims=None):
        """Places the DaemonSets among `manifests`, then the pods of all the jobs at once.

        `manifests` is anything that `load_objects` takes. `claims` lists the volume claims that
        exist, as `namespace/name`; left out, every claim does.
        """
        nodes, objects = list(nodes), load_objects(*manifests)
        daemon_sets = [manifest for manifest in objects if manifest["kind"] == "DaemonSet"]
        verdict = Verdict()
        try:
            self._add_nodes(nodes, for_daemons=bool(daemon_sets))
            self._add_daemons(daemon_sets, verdict)
            self._add_pods([pod for job in objects for pod in pods_of(job)], claims, verdict)
        finally:
            self._clear(("apps/v1", "DaemonSet"), ("v1", "Pod"), ("v1", "Node"))
        return verdict

    def _add_nodes(self, nodes, for_daemons):
        for manifest in nodes:
            self.kube.create(manifest)
        if not nodes:
            return
        # Watches keep order: whoever has placed a pod on the last node has seen all the nodes.
        name = nodes[-1]["metadata"]["name"]
        term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
        probe = daemon_set(
            PROBE, tolerations=[{"operator": "Exists"}], affinity={"nodeAffinity": required}
        )
        self.kube.ensure_namespace("kube-system")
        if for_daemons:
            self.kube.start_controllers("daemonset")
            self.kube.create(probe)
        else:
            spec = probe["spec"]["template"]["spec"]
            self.kube.create({**probe, "apiVersion": "v1", "kind": "Pod", "spec": spec})
        wait_for(lambda: any(map(_node_of, self._pods())), "the scheduler to see the nodes")
        self._clear(("apps/v1", "DaemonSet"), ("v1", "Pod"))

    def _add_daemons(self, daemon_sets, verdict):
        for manifest in map(deepcopy, daemon_sets):
            self._prepare(manifest["metadata"], manifest["spec"]["template"]["spec"], None)
            created = self.kube.create(manifest)
            (pods,) = wait_for(lambda c=created: self._settled_daemons(c), "a DaemonSet's pods")
            verdict.daemons[created["metadata"]["name"]] = sorted(filter(None, map(_node_of, pods)))
            verdict.unbound |= _reasons(pods)

    def _settled_daemons(self, created):
        metadata = created["metadata"]
        current = self.kube.get("apps/v1", "DaemonSet", metadata["name"], metadata["namespace"])
        status = current["status"]
        pods = [pod for pod in self._pods() if _owner(pod) == metadata["uid"]]
        complete = (
            status.get("observedGeneration") and len(pods) == status["desiredNumberScheduled"]
        )
        return (pods,) if complete and all(map(_settled, pods)) else None

    def _add_pods(self, pods, claims, verdict):
        for pod in pods:
            self._prepare(pod["metadata"], pod["spec"], claims)
            try:
                self.kube.create(pod)
            except ApiError as refusal:
                verdict.unbound[pod["metadata"]["name"]] = str(refusal)
        (placed,) = wait_for(self._settled_jobs, "the scheduler's verdict")
        verdict.bound = {pod["metadata"]["name"]: _node_of(pod) for pod in placed if _node_of(pod)}
        verdict.unbound |= _reasons(placed)

    def _settled_jobs(self):
        pods = [pod for pod in self._pods() if not _owner(pod)]
        return (pods,) if all(map(_settled, pods)) else None

    def _prepare(self, metadata, spec, claims):
        """Takes out of a pod what only a controller that is absent here could satisfy."""
        namespace = metadata.get("namespace", "default")
        self.kube.ensure_namespace(namespace, spec.get("serviceAccountName", "default"))
        for name in ("schedulerName", "schedulingGates", "runtimeClassName"):
            spec.pop(name, None)
        if not spec.get("priorityClassName", "").startswith("system-"):
            spec.pop("priorityClassName", None)
        for volume in spec.get("volumes") or ():
            claim = volume.get("persistentVolumeClaim", {}).get("claimName")
            if claim and (claims is None or f"{namespace}/{claim}" in claims):
                del volume["persistentVolumeClaim"]
                volume["emptyDir"] = {}

    def _pods(self):
        return self.kube.list("v1", "Pod")

    def _clear(self, *kinds):
        for kind in kinds:
            for namespace in {item["metadata"].get("namespace") for item in self.kube.list(*kind)}:
                self.kube.delete_all(*kind, namespace)


def _node_of(pod):
    return pod["spec"].get("nodeName")


def _owner(pod):
    return next((owner["uid"] for owner in pod["metadata"].get("ownerReferences", ())), None)


def _reason(pod):
    conditions = pod["status"].get("conditions", ())
    return next((c["message"] for c in conditions if c.get("reason") == "Unschedulable"), None)


def _settled(pod):
    return _node_of(pod) or _reason(pod)


def _reasons(pods):
    return {pod["metadata"]["name"]: _reason(pod) for pod in pods if not _node_of(pod)}
