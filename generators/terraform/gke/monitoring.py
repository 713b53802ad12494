"""What has Google's managed Prometheus collect the scheduler's queue metrics."""

from blueprints.catalog.add_ons import KUEUE, VOLCANO
from generators.kubernetes.manifests import RBAC, Manifest, manifest

_READER = "clusterfit-queue-metrics"
_COLLECTOR = {"kind": "ServiceAccount", "name": "collector", "namespace": "gmp-system"}
_VOLCANO_PORTS = {"volcano-scheduler": 8080, "volcano-controller": 8081}
# Each sample bills, so the schedulers' many other metrics are dropped.
_VOLCANO_METRICS = "volcano_queue_.*"
_KUEUE_METRICS = "kueue_(pending_workloads|evicted_workloads_total|cluster_queue_.*)"


def queue_metrics(scheduler: str) -> list[Manifest]:
    if scheduler == KUEUE.name:
        return [*_kueue_token(), _kueue_monitoring()]
    return [
        _pod_monitoring(app, VOLCANO.namespace, {"app": app}, _VOLCANO_METRICS, port=port)
        for app, port in _VOLCANO_PORTS.items()
    ]


def _pod_monitoring(
    name: str, namespace: str, labels: dict[str, str], metrics: str, **endpoint: object
) -> Manifest:
    keep = {"action": "keep", "sourceLabels": ["__name__"], "regex": metrics}
    spec = {
        "selector": {"matchLabels": labels},
        "endpoints": [{**endpoint, "interval": "60s", "metricRelabeling": [keep]}],
    }
    return manifest("monitoring.googleapis.com/v1", "PodMonitoring", name, namespace, spec=spec)


def _kueue_monitoring() -> Manifest:
    return _pod_monitoring(
        KUEUE.name,
        KUEUE.namespace,
        {"app.kubernetes.io/name": KUEUE.name, "control-plane": "controller-manager"},
        _KUEUE_METRICS,
        port="metrics",
        scheme="https",
        # Kueue signs its own certificate.
        tls={"insecureSkipVerify": True},
        authorization={"credentials": {"secret": {"name": _READER, "key": "token"}}},
    )


def _kueue_token() -> list[Manifest]:
    """Kueue wants a token, and the collector reads one only from a Secret."""
    namespace, api = KUEUE.namespace, f"{RBAC}/v1"
    token = manifest("v1", "Secret", _READER, namespace, type="kubernetes.io/service-account-token")
    token["metadata"]["annotations"] = {"kubernetes.io/service-account.name": _READER}
    read_token = {
        "apiGroups": [""],
        "resources": ["secrets"],
        "resourceNames": [_READER],
        "verbs": ["get", "list", "watch"],
    }
    return [
        manifest("v1", "ServiceAccount", _READER, namespace),
        token,
        manifest(
            api, "ClusterRole", _READER, rules=[{"nonResourceURLs": ["/metrics"], "verbs": ["get"]}]
        ),
        manifest(
            api,
            "ClusterRoleBinding",
            _READER,
            roleRef={"apiGroup": RBAC, "kind": "ClusterRole", "name": _READER},
            subjects=[{"kind": "ServiceAccount", "name": _READER, "namespace": namespace}],
        ),
        manifest(api, "Role", _READER, namespace, rules=[read_token]),
        manifest(
            api,
            "RoleBinding",
            _READER,
            namespace,
            roleRef={"apiGroup": RBAC, "kind": "Role", "name": _READER},
            subjects=[_COLLECTOR],
        ),
    ]
