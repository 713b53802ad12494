"""Volcano's three programs, set as its chart would set them from a stack's values."""

from copy import deepcopy

from tests.rig.controllers import upstream
from tests.rig.controllers.launch import Launch, Program, namespace

API = "scheduling.volcano.sh/v1beta1"
_WEBHOOKS = "volcano-admission-service"


def launch(values, place):
    custom = values.get("custom", {})
    paths = (custom.get("enabled_admissions") or _default_admissions()).split(",")
    webhooks = [upstream.on_loopback(_webhook(path), place.port, place.authority) for path in paths]
    objects = [namespace("volcano-system"), *webhooks]
    if text := custom.get("controller_config_override"):
        settings = deepcopy(upstream.named("volcano", "ConfigMap", "volcano-controller-configmap"))
        objects.append({**settings, "data": {"volcano-controller.conf": text}})
    programs = [_admission(custom, paths, place), _controllers(custom), _scheduler(custom, place)]
    for program in programs:
        program.flags += [f"--kubeconfig={place.kubeconfig}", "--kube-api-qps=1000"]
        program.flags += ["--kube-api-burst=1000", "--logtostderr"]
    return Launch(programs, upstream.crds("volcano"), objects)


def _admission(custom, paths, place):
    flags = [
        f"--enabled-admission={','.join(paths)}",
        "--listen-address=127.0.0.1",
        f"--port={place.port}",
        f"--webhook-url=https://127.0.0.1:{place.port}",
        f"--tls-cert-file={place.certificates / 'tls.crt'}",
        f"--tls-private-key-file={place.certificates / 'tls.key'}",
        f"--ca-cert-file={place.certificates / 'ca.crt'}",
        *_gates(custom, "admission"),
    ]
    files = {}
    if text := custom.get("admission_config_override"):
        files["admission.conf"] = text
        flags.append(f"--admission-conf={place.folder / 'admission.conf'}")
    return Program("webhook-manager", flags, files=files, serves_webhook=True)


def _controllers(custom):
    return Program("controller-manager", ["--leader-elect=false", *_gates(custom, "controller")])


def _scheduler(custom, place):
    default = upstream.named("volcano", "ConfigMap", "volcano-scheduler-configmap")["data"]
    text = custom.get("scheduler_config_override") or default["volcano-scheduler.conf"]
    flags = [
        "--leader-elect=false",
        f"--scheduler-conf={place.folder / 'scheduler.conf'}",
        "--schedule-period=200ms",
        *_gates(custom, "scheduler"),
    ]
    return Program("scheduler", flags, files={"scheduler.conf": text})


def _gates(custom, program):
    gates = custom.get(f"{program}_feature_gates")
    return [f"--feature-gates={gates}"] if gates else []


def _default_admissions():
    pod = upstream.named("volcano", "Deployment", "volcano-admission")["spec"]["template"]["spec"]
    flags = dict(flag.partition("=")[::2] for flag in pod["containers"][0]["args"])
    return flags["--enabled-admission"]


def _webhook(path):
    """Upstream's file has those that are on by default. The others differ only in their rule."""
    known = {each["metadata"]["name"]: each for each in upstream.webhook_configurations("volcano")}
    _, resource, verb = path.split("/")
    name = f"{_WEBHOOKS}-{resource}-{verb}"
    if name in known:
        return known[name]
    made = known[f"{_WEBHOOKS}-jobs-{verb}"]
    made["metadata"]["name"] = name
    (webhook,) = made["webhooks"]
    webhook["name"] = f"{verb}{resource.removesuffix('s')}.volcano.sh"
    webhook["clientConfig"]["service"]["path"] = path
    group, _, version = {"pods": "v1", "podgroups": API}[resource].rpartition("/")
    rule = {"apiGroups": [group], "apiVersions": [version], "resources": [resource]}
    webhook["rules"] = [{**rule, "operations": ["CREATE"]}]
    return made
