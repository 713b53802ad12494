"""PyTorchJob and MPIJob."""

from blueprints.catalog.job_kinds import MPI_JOB, PYTORCH_JOB
from clusterfit.inputs.documents import Map
from clusterfit.kubernetes.defined import Defined
from clusterfit.kubernetes.pods import Count, Text
from clusterfit.kubernetes.readers.kubeflow_refusals import mpi_refusals, pytorch_refusals
from clusterfit.kubernetes.readers.objects import Manifest
from clusterfit.kubernetes.readers.pod import read_pod
from clusterfit.kubernetes.readers.values import (
    count,
    last_index,
    mapping,
    mappings,
    optional_count,
    text,
    word,
)
from clusterfit.kubernetes.workload import DerivedName, PodSet, Workload, total_pods

MPI_VOLUMES = frozenset({"mpi-job-config", "ssh-auth", "mpi-ssh-auth", "mpi-hostfile"})
_PORT = "23456"
_PORT_NAME = "pytorchjob-port"


def read_pytorch_job(source: Manifest, defined: Defined) -> Workload:
    spec = source.spec
    roles = _roles(source, defined, "pytorchReplicaSpecs", subdomain="")
    policy = mapping(spec, "elasticPolicy")
    elastic = _elastic_range(policy, roles) if isinstance(spec.get("elasticPolicy"), Map) else None
    processes = text(spec, "nprocPerNode") or text(policy, "nProcPerNode")
    injected = _torch_variables(roles, processes)
    if "RANK" in injected:
        injected["WORLD_SIZE"] = _world_size(roles, text(spec, "nprocPerNode"))
    if elastic:
        injected |= _elastic_variables(policy, elastic, roles)
        least = 1 if elastic[0] is None else elastic[0]
        roles = [role._replace(minimum=least) if role.name == "worker" else role for role in roles]
    return _kubeflow_job(source, [role._replace(injected=injected) for role in roles])._replace(
        elastic=elastic,
        processes_per_node=processes,
        notes=tuple(pytorch_refusals(spec, roles, defined.knows_release(PYTORCH_JOB))),
    )


def read_mpi_job(source: Manifest, defined: Defined) -> Workload:
    roles = _roles(source, defined, "mpiReplicaSpecs", subdomain=source.name.value)
    hostname = f"{source.name.value}-launcher"
    injected = {"OMPI_MCA_orte_default_hostfile": "/etc/mpi/hostfile"}
    policy = text(source.spec, "launcherCreationPolicy")
    waits = None
    if policy and policy.value == "WaitForWorkersReady":
        waits = Text("launcherCreationPolicy", policy.line)
    roles = [
        role._replace(hostname=hostname, injected=injected, waits=waits)
        if role.name == "launcher"
        else role
        for role in roles
    ]
    # The first training operator has an MPIJob too, with other rules.
    current = source.body.get("apiVersion") == MPI_JOB.api_version
    return _kubeflow_job(source, roles)._replace(
        launcher="mpi",
        own_claims=MPI_VOLUMES,
        processes_per_node=text(source.spec, "slotsPerWorker") or Text("1", source.spec.line),
        notes=tuple(mpi_refusals(source.spec, roles)) if current else (),
    )


def _roles(source: Manifest, defined: Defined, field: str, subdomain: str) -> list[PodSet]:
    specs = mapping(source.spec, field)
    return [
        PodSet(
            name=role.lower(),
            pod=read_pod(mapping(spec, "template"), source, defined),
            count=count(spec, "replicas", 1),
            copies=Count(1, spec.line),
            minimum=count(spec, "replicas", 1).value,
            hostname=f"{source.name.value}-{role.lower()}-{{index}}",
            subdomain=subdomain,
        )
        for role, spec in specs.items()
        if isinstance(spec, Map)
    ]


def _kubeflow_job(source: Manifest, roles: list[PodSet]) -> Workload:
    policy = mapping(source.spec, "runPolicy", "schedulingPolicy")
    hosts = (
        (role.hostname or "").replace("{index}", str(last_index(role.count))) for role in roles
    )
    return source.workload()._replace(
        pod_sets=tuple(roles),
        cooperative=True,
        volcano_queue=text(policy, "queue"),
        queue_field="spec.runPolicy.schedulingPolicy.queue",
        suspended=mapping(source.spec, "runPolicy").get("suspend") is True,
        makes_gang=True,
        gang_minimum=optional_count(policy, "minAvailable"),
        minimum_field="spec.runPolicy.schedulingPolicy.minAvailable",
        priority_class=text(policy, "priorityClass"),
        derived_names=tuple(
            DerivedName("host name", host, starts_with_letter=True) for host in hosts
        ),
    )


def _role(roles: list[PodSet], name: str) -> PodSet | None:
    return next((role for role in roles if role.name == name), None)


def _elastic_range(policy: Map, roles: list[PodSet]) -> tuple[int | None, int | None]:
    least, most = optional_count(policy, "minReplicas"), optional_count(policy, "maxReplicas")
    worker = _role(roles, "worker")
    default = least or most or (worker.count if worker else Count(None, policy.line))
    return (least or default).value, (most or default).value


def _torch_variables(roles: list[PodSet], processes: Text | None) -> dict[str, str | None]:
    nodes = total_pods(roles)
    variables = {
        "PET_NNODES": None if nodes is None else str(nodes),
        "PET_NPROC_PER_NODE": processes.value if processes else "auto",
    }
    if master := _role(roles, "master"):
        for prefix in ("", "PET_"):
            variables[f"{prefix}MASTER_ADDR"] = master.host()
            variables[f"{prefix}MASTER_PORT"] = _port(master)
        variables |= dict.fromkeys(("RANK", "PET_NODE_RANK"))
    return variables


def _world_size(roles: list[PodSet], processes: Text | None) -> str | None:
    """The operator counts a word such as `auto` as one process."""
    nodes = total_pods(roles)
    if nodes is None or (processes and not processes.known):
        return None
    return str(nodes * ((processes and processes.number) or 1))


def _elastic_variables(
    policy: Map, elastic: tuple[int | None, int | None], roles: list[PodSet]
) -> dict[str, str | None]:
    worker = _role(roles, "worker")
    host = word(policy, "rdzvHost") or (worker and worker.host())
    port = word(policy, "rdzvPort") or (_port(worker) if worker else _PORT)
    variables = {
        "PET_NNODES": None if None in elastic else f"{elastic[0]}:{elastic[1]}",
        "PET_RDZV_BACKEND": word(policy, "rdzvBackend", "c10d"),
        "PET_RDZV_ENDPOINT": f"{host}:{port}" if host else None,
    }
    if policy.get("standalone") is True:
        variables["PET_STANDALONE"] = ""
    return variables


def _port(role: PodSet) -> str:
    ports = (port for each in role.pod.containers for port in mappings(each.source, "ports"))
    named = next((port for port in ports if port.get("name") == _PORT_NAME), None)
    return word(named, "containerPort", _PORT) if named else _PORT
