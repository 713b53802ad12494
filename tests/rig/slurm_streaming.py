"""Reproduces mosaicml/streaming#868 with the real library, and runs the streaming example.

Usage: python -m tests.rig.slurm_streaming VENV

VENV is a virtual environment with mosaicml-streaming, which takes several GB and so is no part
of the test suite. S3 is moto, and everything runs in a network namespace of its own.
"""

import logging
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import boto3
from moto.server import ThreadedMotoServer

from blueprints import Job, Partition, SlurmBlueprint, StreamingTrain
from generators.jobs.slurm import bundle
from tests.rig.guards import guarded
from tests.rig.slurm_nodes import PRIVATE_NETWORK, Nodes
from tests.rig.tools import free_port, run

ROUNDS = 20
REMOTE = "s3://shards/train"
RENAME_DELAYS_MS = (0, 5, 50)
# Each round opens the dataset on an empty cache, and a rank that fails tries once more. The library
# is unchanged: a hook delays each rename, as the round trip to a network file system would.
PROBE = """
import os, sys, time
import torch.distributed as dist
from streaming import StreamingDataset

remote, rounds = sys.argv[1:]
delay = int(os.environ["DELAY_MS"]) / 1000
if delay:
    sys.addaudithook(lambda event, _: event == "os.rename" and time.sleep(delay))
dist.init_process_group("gloo")
for round in range(int(rounds)):
    cache = os.environ["DATA_CACHE"] + f"/{delay}-{round}"
    dist.barrier()
    try:
        StreamingDataset(remote=remote, local=cache, batch_size=1)
    except FileNotFoundError as error:
        print("failed:", str(error).replace(cache, "CACHE"), flush=True)
        StreamingDataset(remote=remote, local=cache, batch_size=1)
dist.barrier()
dist.destroy_process_group()
"""


def write_jobs(nodes):
    command = ["probe.py", REMOTE, str(ROUNDS)]
    probe = Job(name="own", image="x.sif", nodes=2, command=command)
    shared = probe.model_copy(update={"name": "shared", "env": {"DATA_CACHE": str(nodes.home)}})
    blueprint = SlurmBlueprint(
        name="local",
        partitions=[Partition(name="cpu", nodes=2, cpus_per_node=1, memory_gib=1)],
        local_scratch=str(nodes.scratch),
        jobs=[probe, shared, StreamingTrain(nodes=2, env={"PET_NPROC_PER_NODE": "2"})],
    )
    nodes.write({**bundle(blueprint, blueprint.resolve()).files, "probe.py": PROBE})


def finished(nodes, *command, env=None):
    status, log = nodes.run(*command, env=env, private_network=False)
    if status or nodes.left_on_disks():
        sys.exit(f"{log}\n{command[0]} exited {status}, and left {nodes.left_on_disks()}")
    return log.splitlines()


def trials(nodes):
    write_jobs(nodes)
    boto3.client("s3", region_name="us-east-1").create_bucket(Bucket="shards")
    run("python", "streaming-shards.py", REMOTE, cwd=nodes.work)
    for script, layout in (("shared", "one cache for both nodes"), ("own", "the generated layout")):
        for delay in RENAME_DELAYS_MS:
            lines = finished(nodes, f"{script}.sbatch", env={"DELAY_MS": str(delay)})
            errors = [line for line in lines if line.startswith("failed:")]
            outcome = f"{layout}, renames {delay} ms late: {len(errors)} of {ROUNDS} starts fail"
            print(outcome, *set(errors), sep="\n  ", flush=True)
    lines = finished(nodes, "streaming.sbatch", REMOTE)
    print("the example:", *(one for one in lines if "loss" in one or "samples" in one), sep="\n  ")


def main(venv):
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with guarded(), TemporaryDirectory() as folder:
        port = free_port()
        ThreadedMotoServer("127.0.0.1", port, verbose=False).start()
        os.environ["AWS_ENDPOINT_URL"] = os.environ["S3_ENDPOINT_URL"] = f"http://127.0.0.1:{port}"
        os.environ["PATH"] = f"{Path(venv).resolve() / 'bin'}{os.pathsep}{os.environ['PATH']}"
        trials(Nodes(Path(folder)))


if __name__ == "__main__":
    if len(sys.argv) == 2:
        again = (sys.executable, "-m", __spec__.name, sys.argv[1], "isolated")
        os.execvp("unshare", ["unshare", *PRIVATE_NETWORK, *again])
    sys.exit(main(sys.argv[1]) if sys.argv[2:] == ["isolated"] else __doc__)
