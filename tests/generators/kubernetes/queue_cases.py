"""Jobs for a cluster whose queue `interns` is capped and whose queue `evals` has one pool.

Each comes with the start of the repair that the API server gives, or None if it is accepted.
"""

KUEUE_LABEL = "kueue.x-k8s.io/queue-name"
VOLCANO_ANNOTATION = "scheduling.volcano.sh/queue-name"
GROUP = "scheduling.k8s.io/group-name"


def template(gpus=8, annotations=None, pool=None, init=False, **spec):
    main = {"name": "pytorch", "image": "train:1", "resources": {"limits": {"cpu": 1}}}
    user = {**main, "name": "first"} if init else main
    if gpus is not None:
        user["resources"] = {"limits": {"nvidia.com/gpu": gpus}}
    spec |= {"initContainers": [user]} if init else {}
    spec |= {"nodeSelector": {"clusterfit/pool": pool}} if pool else {}
    return {
        "metadata": {"annotations": annotations or {}},
        "spec": {"containers": [main], "restartPolicy": "Never", **spec},
    }


def an_object(api_version, kind, spec, namespace="interns", **metadata):
    metadata = {"name": "train", "namespace": namespace, **metadata}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def pod(pods, **metadata):
    return an_object("v1", "Pod", pods["spec"], **pods["metadata"], **metadata)


def batch_job(pods, **metadata):
    return an_object("batch/v1", "Job", {"template": pods}, **metadata)


def jobset(pods, **metadata):
    spec = {"replicatedJobs": [{"name": "w", "template": {"spec": {"template": pods}}}]}
    return an_object("jobset.x-k8s.io/v1alpha2", "JobSet", spec, **metadata)


def pytorch_job(pods, queue=None, **metadata):
    spec = {"pytorchReplicaSpecs": {"Master": {"replicas": 1, "template": pods}}}
    spec |= {"runPolicy": {"schedulingPolicy": {"queue": queue}}} if queue else {}
    return an_object("kubeflow.org/v1", "PyTorchJob", spec, **metadata)


def volcano_job(pods, namespace="interns", **spec):
    spec["tasks"] = [{"name": "w", "replicas": 1, "template": pods}]
    return an_object("batch.volcano.sh/v1alpha1", "Job", spec, namespace)


def pod_group(**spec):
    return an_object("scheduling.volcano.sh/v1beta1", "PodGroup", {"minMember": 1, **spec})


def cases_for(scheduler):
    return _volcano_cases() if scheduler == "volcano" else _kueue_cases()


def _volcano_cases():
    def queued(queue, **options):
        return template(annotations={VOLCANO_ANNOTATION: queue}, schedulerName="volcano", **options)

    scheduler, field = "set schedulerName to volcano", "set spec.queue to interns"
    annotation = f"set the pod annotation {VOLCANO_ANNOTATION} to interns"
    policy = "set spec.runPolicy.schedulingPolicy.queue to interns"
    selector, own = "set clusterfit/pool in each nodeSelector", {"queue": "interns"}
    evals = {"namespace": "evals", "queue": "evals"}
    anywhere = [{"operator": "Exists"}]
    in_group = template(annotations={GROUP: "train"}, schedulerName="volcano")
    return {
        "a plain pod": (pod(template()), scheduler),
        "GPUs in an init container": (pod(template(init=True)), scheduler),
        "a pod with no GPU": (pod(template(None)), None),
        "a pod with zero GPUs": (pod(template(0)), None),
        "a pod in its own queue": (pod(queued("interns")), None),
        "a pod in another queue": (pod(queued("research")), annotation),
        "a pod in no queue": (pod(template(schedulerName="volcano")), annotation),
        "a pod that names its node": (pod(queued("interns", nodeName="a")), "remove it"),
        "a Job that goes round the scheduler": (batch_job(template()), scheduler),
        "a Job with the queue on itself": (
            batch_job(
                template(schedulerName="volcano"), annotations={VOLCANO_ANNOTATION: "interns"}
            ),
            annotation,
        ),
        "a JobSet that goes round the scheduler": (jobset(template()), scheduler),
        "a JobSet in its own queue": (jobset(queued("interns")), None),
        "a JobSet in a PodGroup": (jobset(in_group), None),
        "a PodGroup in its own queue": (pod_group(**own), None),
        "a PodGroup in no queue": (pod_group(), field),
        "a Volcano Job in its own queue": (volcano_job(template(), **own), None),
        "a Volcano Job in another queue": (volcano_job(template(), queue="research"), field),
        "a Volcano Job in no queue": (volcano_job(template()), field),
        "a Volcano Job for another scheduler": (
            volcano_job(template(), schedulerName="default-scheduler", **own),
            scheduler,
        ),
        "a PyTorchJob in its own queue": (pytorch_job(template(), "interns"), None),
        "a PyTorchJob with no queue": (pytorch_job(template()), policy),
        "its own pool": (volcano_job(template(pool="second"), **evals), None),
        "another pool": (volcano_job(template(pool="first"), **evals), selector),
        "any pool": (volcano_job(template(), **evals), selector),
        "no GPU and no toleration": (pod(template(None), namespace="evals"), None),
        "no GPU and every toleration": (
            pod(template(None, tolerations=anywhere), namespace="evals"),
            selector,
        ),
    }


def _kueue_cases():
    def queued(queue, namespace="interns"):
        return {"labels": {KUEUE_LABEL: queue}, "namespace": namespace}

    label, other = (
        f"add the label {KUEUE_LABEL}: interns",
        f"set the label {KUEUE_LABEL} to interns",
    )
    on_pods = template()
    on_pods["metadata"]["labels"] = {KUEUE_LABEL: "interns"}
    return {
        "a plain pod": (pod(template()), label),
        "GPUs in an init container": (pod(template(init=True)), label),
        "a pod with no GPU": (pod(template(None)), None),
        "a pod in its own queue": (pod(template(), **queued("interns")), None),
        "a pod in another queue": (pod(template(), **queued("research")), other),
        "a Job that goes round the scheduler": (batch_job(template()), label),
        "a Job with the label on its pods": (batch_job(on_pods, labels={"a": "b"}), label),
        "a Job that inherits its pods' label": (batch_job(on_pods), None),
        "a Job that names its node": (
            batch_job(template(nodeName="a"), **queued("interns")),
            "remove it",
        ),
        "a JobSet with no queue": (jobset(template()), label),
        "a JobSet in its own queue": (jobset(template(), **queued("interns")), None),
        "a JobSet in another queue": (jobset(template(), **queued("research")), other),
        "a PyTorchJob with no queue": (pytorch_job(template()), label),
        "a PyTorchJob in its own queue": (pytorch_job(template(), **queued("interns")), None),
        "its own pool": (jobset(template(pool="second"), **queued("evals", "evals")), None),
        "any pool": (jobset(template(), **queued("evals", "evals")), None),
        "another pool": (
            jobset(template(pool="first"), **queued("evals", "evals")),
            "set clusterfit/pool in each nodeSelector",
        ),
    }
