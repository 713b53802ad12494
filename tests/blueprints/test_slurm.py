import pytest
from pydantic import ValidationError

from blueprints import BertPretrain, Job, Partition, SlurmBlueprint, StreamingTrain
from blueprints.catalog.slurm_time import minutes, time_limit
from blueprints.validation.faults import faults_in

GPU = {"name": "gpu", "nodes": 2, "gpu": "mi300x", "gpus_per_node": 8}
GPU |= {"cpus_per_node": 112, "memory_gib": 2000}
CPU = {"name": "cpu", "nodes": 9, "cpus_per_node": 64, "memory_gib": 250.5}
JOB = {"name": "train", "image": "x.sif", "command": ["train.py"]}


def site(**fields):
    return SlurmBlueprint.model_validate({"name": "site", "partitions": [GPU], **fields}).resolve()


def faults(**fields):
    with pytest.raises(ValidationError) as caught:
        site(**fields)
    return {".".join(map(str, one.place)): one for one in faults_in(caught.value)}


def test_counts_come_from_the_partition():
    (example,) = site().jobs
    assert isinstance(example.job, StreamingTrain)
    assert (example.nodes, example.ranks_per_node, example.threads_per_rank) == (2, 8, 14)
    assert example.pool.allocatable == {"cpu": 112_000, "memory": 2000 * 2**30, "amd.com/gpu": 8}


def test_each_gpu_partition_gets_an_example_with_a_name_of_its_own():
    partitions = [{**GPU, "name": "GPU_a"}, CPU, {**GPU, "name": "gpu-a", "nodes": 1}]
    jobs = site(partitions=partitions).jobs
    assert [(one.job.name, one.partition.name, one.nodes) for one in jobs] == [
        ("streaming-gpu-a-1", "GPU_a", 2),
        ("streaming-gpu-a-2", "gpu-a", 1),
    ]
    assert site(jobs=[]).jobs == site(partitions=[CPU]).jobs == ()


def test_a_job_with_no_pool_goes_to_the_default_partition():
    (job,) = site(partitions=[GPU, {**CPU, "default": True}], jobs=[JOB]).jobs
    assert (job.partition.name, job.ranks_per_node, job.threads_per_rank) == ("cpu", 1, 64)


@pytest.mark.parametrize(
    ("fields", "resource"),
    [
        ({"gpu": "MI250X"}, "amd.com/gpu"),
        ({"gpu": "amd_instinct_mi300a"}, "amd.com/gpu"),
        ({"gpu": "h100"}, "nvidia.com/gpu"),
        ({"gpu": "gh200"}, "nvidia.com/gpu"),
        ({"gpu": "rtx_6000"}, "nvidia.com/gpu"),
        ({"gpu": "v620", "gpu_vendor": "amd"}, "amd.com/gpu"),
    ],
)
def test_the_model_tells_the_vendor(fields, resource):
    assert site(partitions=[GPU | fields]).pools[0].accelerator == resource


@pytest.mark.parametrize(
    ("fields", "place", "words"),
    [
        ({"partitions": []}, "partitions", "no partition"),
        ({"partitions": [GPU, GPU]}, "partitions.1.name", "two partitions"),
        ({"partitions": [GPU | {"name": "a b"}]}, "partitions.0.name", "sinfo"),
        ({"partitions": [GPU | {"gpu": "big"}]}, "partitions.0.gpu", "gpu_vendor"),
        ({"partitions": [GPU | {"gpu": None}]}, "partitions.0.gpu", "no model"),
        ({"partitions": [CPU | {"gpu": "h100"}]}, "partitions.0.gpus_per_node", "no GPUs"),
        ({"partitions": [GPU | {"max_time": "7d"}]}, "partitions.0.max_time", "DAYS-HH"),
        ({"partitions": [GPU | {"memory_gib": "nan"}]}, "partitions.0.memory_gib", "nan"),
        (
            {"partitions": [GPU | {"rdma_devices": ["a", "a"]}]},
            "partitions.0.rdma_devices.1",
            "twice",
        ),
        (
            {"partitions": [GPU | {"fabric_env": {"NCCL_IB_HCA": "a"}}]},
            "partitions.0.fabric_env.NCCL_IB_HCA",
            "rdma_devices",
        ),
        (
            {"partitions": [GPU | {"default": True}, CPU | {"default": True}]},
            "partitions.1.default",
            "two defaults",
        ),
        ({"local_scratch": "/home/"}, "local_scratch", "shared"),
        ({"local_scratch": "/mnt/.."}, "local_scratch", "root"),
        ({"local_scratch": "nvme"}, "local_scratch", "absolute"),
        ({"local_scratch": "/a,b"}, "local_scratch", "comma"),
        ({"jobs": [JOB | {"nodes": 3}]}, "jobs.0.nodes", "needs 3 nodes"),
        ({"jobs": [JOB | {"pool": "gpus"}]}, "jobs.0.pool", 'write "gpu"'),
        ({"jobs": [JOB], "partitions": [GPU, CPU]}, "jobs.0.pool", "set pool to one of: gpu, cpu"),
        ({"jobs": [JOB | {"queue": "a"}]}, "jobs.0.queue", "pool"),
        ({"jobs": [JOB | {"slices": 1}]}, "jobs.0.slices", "nodes"),
        ({"jobs": [JOB | {"mounts": {"data": "/data"}}]}, "jobs.0.mounts.data", "absolute"),
        ({"jobs": [JOB | {"mounts": {"/a,/b": "/data"}}]}, "jobs.0.mounts./a,/b", "comma"),
        ({"jobs": [JOB, JOB]}, "jobs.1.name", "two jobs"),
        ({"jobs": [BertPretrain()]}, "jobs.0", "Kubernetes"),
        ({"jobs": [{"kind": "streaming-train", "remote": "b/x"}]}, "jobs.0.remote", "s3://"),
    ],
)
def test_refusals(fields, place, words):
    fault = faults(**fields)[place]
    assert words in f"{fault.cause} {fault.fix}"


def test_all_refusals_come_at_once():
    found = faults(local_scratch="/home", jobs=[Job(**JOB, nodes=3, queue="a")], shared=["/fsx"])
    assert set(found) == {"local_scratch", "jobs.0.nodes", "jobs.0.queue", "shared"}


def test_local_scratch_may_be_mounted_below_a_shared_path():
    nested = site(shared_paths=["/mnt/", "/mnt/nvme/nfs"], local_scratch="/mnt/nvme")
    paths = ("/mnt/nvme/a", "/mnt/nvme2", "//mnt/nvme/../a", "/mnt/nvme/nfs/a", "/mnt2")
    assert list(map(nested.shared_root, paths)) == [None, "/mnt", "/mnt", "/mnt/nvme/nfs", None]


@pytest.mark.parametrize(
    ("limit", "printed"),
    [
        ("90", "01:30:00"),
        ("90:01", "01:31:00"),
        ("210:40:00", "8-18:40:00"),
        ("2-3", "2-03:00:00"),
        ("2-3:04", "2-03:04:00"),
        ("2-03:04:05", "2-03:05:00"),
        ("0", "UNLIMITED"),
        ("infinite", "UNLIMITED"),
    ],
)
def test_time_limits(limit, printed):
    assert time_limit(minutes(limit)) == printed


def test_a_time_limit_may_be_a_number_of_minutes():
    assert Partition(**GPU, max_time=90).max_time == "90"
