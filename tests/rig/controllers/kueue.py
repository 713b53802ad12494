"""Kueue, set as its chart would set it from a stack's values."""

import yaml

from tests.rig.controllers import upstream
from tests.rig.controllers.launch import Launch, Program, manager_config, namespace
from tests.rig.controllers.stack import merged

API = "kueue.x-k8s.io/v1beta2"
_NAMESPACE = "kueue-system"
_CONVERTED = ("localqueues", "clusterqueues", "workloads", "cohorts", "multikueueclusters")
_NOT_SYSTEM = {
    "key": "kubernetes.io/metadata.name",
    "operator": "NotIn",
    "values": ["kube-system", _NAMESPACE],
}


def launch(values, place):
    config = yaml.safe_load(values["managerConfig"]["controllerManagerConfigYaml"])
    config = merged(config, manager_config(config["apiVersion"], place))
    config["webhook"]["certDir"] = str(place.certificates)
    listed = values.get("controllerManager", {}).get("featureGates", ())
    gates = config.get("featureGates", {}) | {gate["name"]: gate["enabled"] for gate in listed}
    # That server would listen on every address.
    config["featureGates"] = gates | {"VisibilityOnDemand": False}
    # With its certificate management off, Kueue reads a fixed folder under /etc.
    secret = place.authority.secret(_NAMESPACE, "kueue-webhook-server-cert")
    objects = [namespace(_NAMESPACE), secret, *_webhooks(config, place)]
    return Launch([Program("kueue", [], config, serves_webhook=True)], _crds(place), objects)


def _webhooks(config, place):
    configurations = [
        upstream.on_loopback(each, place.port, place.authority, "kueue-")
        for each in upstream.webhook_configurations("kueue")
    ]
    selector = config.get("managedJobsNamespaceSelector") or {"matchExpressions": [_NOT_SYSTEM]}
    for webhook in upstream.webhooks_for(configurations, "pods", "deployments", "statefulsets"):
        webhook["namespaceSelector"] = selector
    return configurations


def _crds(place):
    client = upstream.client_config(place.port, "/convert", place.authority)
    webhook = {"clientConfig": client, "conversionReviewVersions": ["v1"]}
    crds = upstream.crds("kueue")
    for crd in crds:
        if crd["spec"]["names"]["plural"] in _CONVERTED:
            crd["spec"] = {**crd["spec"], "conversion": {"strategy": "Webhook", "webhook": webhook}}
    return crds
