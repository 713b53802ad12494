import pytest

from clusterfit.launch.launchers import read_launcher
from clusterfit.launch.shell import read_script


def read(text):
    return read_launcher(read_script(text).commands[-1])


@pytest.mark.parametrize(
    ("text", "nodes", "processes"),
    [
        ("torchrun t.py", (1, 1), 1),
        ("/opt/bin/torchrun --nnodes=2 --nproc_per_node 4 t.py", (2, 2), 4),
        ("python3 -u -m torch.distributed.run --nnodes 1:4 --nproc-per-node=gpu t.py", (4, 4), 8),
        ("torchrun --nnodes 1:4 --rdzv_backend=c10d t.py", (1, 4), 1),
        ("accelerate launch --multi_gpu --num_machines 2 --num_processes 8 t.py", (2, 2), 4),
        ("python -m accelerate.commands.launch --num_processes 8 t --num_machines 2", None, None),
        ("srun -l deepspeed --no_ssh --num_nodes=2 --num_gpus 4 t.py --num_gpus 1", (2, 2), 4),
        ("deepspeed t.py --deepspeed ds.json", None, 8),
        ("deepspeed -H hosts t.py", None, None),
        ("composer -n4 --world_size 16 t.py", (16, 16), 4),
        ("WORLD_SIZE=16 composer t.py", (16, 16), 8),
        ("composer t.py", (1, 1), 8),
        ("mpirun --mca pml ^cm -x A -np 16 -N 8 perf -n 100", (16, 16), 8),
        ("mpiexec --tag-output -n 16 --map-by ppr:4:node:PE=2 perf", (16, 16), 4),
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
    assert (run.size_range, run.processes(8)) == (nodes, processes)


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
    assert run.needs_rank == (backend == "static")
    assert (run.address.word and run.address.word.text) == endpoint


@pytest.mark.parametrize(
    "text",
    [
        "python t.py",
        "echo torchrun t.py",
        "which torchrun",
        "torchrun --help",
        "mytorchrun t",
        "python t.py --strategy deepspeed --epochs 3 data",
        "uv pip install deepspeed accelerate composer",
        "conda run -n deepspeed python t.py",
        "srun -J composer python t.py",
        "accelerate config default",
    ],
)
def test_other_commands_start_no_launcher(text):
    assert read(text) is None
