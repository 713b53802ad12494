"""The job operators, each set from a stack's chart values or flags."""

from tests.rig.controllers import upstream
from tests.rig.controllers.launch import Launch, Program, manager_config, namespace

# What an operator needs under Volcano, for a test that asks for one that its stack lacks.
UNDER_VOLCANO = {
    "pytorchjob": {"args": ["--gang-scheduler-name=volcano"]},
    "mpijob": {"args": ["--gang-scheduling=volcano"]},
    "ray": {"batchScheduler": {"name": "volcano"}},
    "lws": {"gangSchedulingManagement": {"schedulerProvider": "volcano"}},
}


def jobset(values, place):
    config = _config_without_certificates("config.jobset.x-k8s.io/v1alpha1", place)
    webhooks = _webhooks("jobset", place, "jobset.sigs.k8s.io/jobset-name")
    program = Program("jobset", [], config, serves_webhook=True)
    return Launch([program], upstream.crds("jobset"), webhooks)


def lws(values, place):
    config = _config_without_certificates("config.lws.x-k8s.io/v1alpha1", place)
    if gangs := values.get("gangSchedulingManagement"):
        config["gangSchedulingManagement"] = gangs
    webhooks = _webhooks("lws", place, "leaderworkerset.sigs.k8s.io/name")
    # Go names a program after its package's folder.
    program = Program("cmd", [], config, serves_webhook=True)
    return Launch([program], upstream.crds("lws"), webhooks)


def trainjob(values, place):
    version = "config.trainer.kubeflow.org/v1alpha1"
    config = manager_config(version, place, certManagement={"enable": False})
    program = Program("trainer-controller-manager", [], config, serves_webhook=True)
    return Launch([program], upstream.crds("trainer"), _webhooks("trainer", place))


def pytorchjob(values, place):
    flags = [
        *values.get("args", ()),
        f"--webhook-server-port={place.port}",
        "--metrics-bind-address=0",
        "--health-probe-bind-address=0",
    ]
    if not any(flag.startswith("--enable-scheme") for flag in flags):
        flags.append("--enable-scheme=pytorchjob")
    (webhook,) = _webhooks("training-operator", place)
    webhook["metadata"]["name"] = "validator.training-operator.kubeflow.org"
    secret = place.authority.secret("kubeflow", "training-operator-webhook-cert")
    program = Program("training-operator.v1", flags, serves_webhook=True, isolated=True)
    objects = [namespace("kubeflow"), secret, webhook]
    return Launch([program], upstream.crds("training-operator"), objects)


def ray(values, place):
    """Its webhooks are off, as in its chart."""
    flags = ["--metrics-addr=0", "--enable-leader-election=false"]
    if scheduler := values.get("batchScheduler", {}).get("name"):
        flags.append(f"--batch-scheduler={scheduler}")
    if gates := values.get("featureGates"):
        pairs = (f"{gate['name']}={str(gate['enabled']).lower()}" for gate in gates)
        flags.append(f"--feature-gates={','.join(pairs)}")
    return Launch([Program("ray-operator", flags, isolated=True)], upstream.crds("kuberay"))


def mpijob(values, place):
    flags = [*values.get("args", ()), f"--kubeConfig={place.kubeconfig}"]
    program = Program("mpi-operator", flags, isolated=True)
    return Launch([program], upstream.crds("mpi-operator"), [namespace("mpi-operator")])


OPERATORS = {each.__name__: each for each in (jobset, lws, trainjob, pytorchjob, ray, mpijob)}


def _config_without_certificates(api_version, place):
    config = manager_config(api_version, place, internalCertManagement={"enable": False})
    config["webhook"]["certDir"] = str(place.certificates)
    return config


def _webhooks(folder, place, pod_label=None):
    configurations = [
        upstream.on_loopback(each, place.port, place.authority, f"{folder}-")
        for each in upstream.webhook_configurations(folder)
    ]
    for webhook in upstream.webhooks_for(configurations, "pods"):
        webhook["objectSelector"] = {"matchExpressions": [{"key": pod_label, "operator": "Exists"}]}
    return configurations
