import pytest

from clusterfit.launch.shell import read_script
from clusterfit.launch.torchrun import read_torchrun


def read(text):
    return read_torchrun(read_script(text).commands[-1])


@pytest.mark.parametrize(
    ("text", "nodes", "processes"),
    [
        ("torchrun t.py", (1, 1), 1),
        ("/opt/bin/torchrun --nnodes=2 --nproc_per_node 4 t.py", (2, 2), 4),
        ("python3 -u -m torch.distributed.run --nnodes 1:4 --nproc-per-node=gpu t.py", (1, 4), 8),
        ("python -m torch.distributed.launch --use-env --nnodes=2 t.py", (2, 2), 1),
        ("srun -N 2 timeout 9 torchrun --nnode=3 --nproc=2 -m pkg.train", (3, 3), 2),
        ("torchrun --tee 3 -r3 --role x --no-python --nnodes=2 t --nnodes=9", (2, 2), 1),
        ("PET_NNODES=4 PET_NPROC_PER_NODE=2 torchrun --nproc_per_node=auto t.py", (4, 4), 8),
        ("A=(--nnodes 2); B='--nproc_per_node 2'; torchrun ${A[@]} $B $D/t.py", (2, 2), 2),
        ("torchrun --nnodes=$N --nproc_per_node=cpu t.py", None, None),
        ("torchrun $ARGS --nnodes=2 t.py", (2, 2), None),
        ("torchrun $SCRIPT --nnodes=2", None, None),
        ("source env.sh; torchrun t.py", None, None),
    ],
)
def test_nodes_and_processes(text, nodes, processes):
    run = read(text)
    assert (run.nodes, run.processes(8)) == (nodes, processes)


@pytest.mark.parametrize(
    ("text", "backend", "endpoint"),
    [
        ("torchrun t.py", "static", None),
        ("MASTER_ADDR=a torchrun t.py", "static", None),
        ("torchrun --master-addr a t.py", "static", "a:29500"),
        ("PET_MASTER_ADDR=a torchrun --master_port=1 t.py", "static", "a:1"),
        ("torchrun --master_addr=a --rdzv_backend=c10d t.py", "c10d", None),
        ("torchrun --master_addr=a --rdzv-endpoint=$H:2 t.py", "static", "${H}:2"),
        ("PET_RDZV_ENDPOINT=a:1 torchrun --standalone t.py", "c10d", None),
        ("PET_STANDALONE=0 torchrun --rdzv_backend etcd --rdzv_endpoint e t.py", "etcd", "e"),
    ],
)
def test_rendezvous(text, backend, endpoint):
    run = read(text)
    assert (run.backend, run.endpoint and run.endpoint.text) == (backend, endpoint)


@pytest.mark.parametrize(
    "text",
    ["python t.py", "echo torchrun t.py", "which torchrun", "torchrun --help", "mytorchrun t"],
)
def test_other_commands_start_no_torchrun(text):
    assert read(text) is None
