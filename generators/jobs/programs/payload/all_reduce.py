"""Counts a node's devices, runs an all-reduce over all nodes, and fails if it went by TCP."""

import contextlib
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
import torch.distributed as dist

WARM_UP_ROUNDS = 3
END_OF_LOG = b"all_reduce: end of the transport's log\n"


def parse_arguments() -> Namespace:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument(
        "--device", choices=["cuda", "neuron", "torch-neuron", "cpu"], required=True
    )
    parser.add_argument("--chips", type=int, required=True, help="expected on each node")
    parser.add_argument("--efa", type=int, required=True, help="expected on each node; 0 skips")
    parser.add_argument("--rdma", type=int, default=0, help="Google's RDMA cards on each node")
    parser.add_argument("--min-gb-per-second", type=float, default=0)
    parser.add_argument("--mib", type=int, default=64, help="the size of the tensor")
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--dev", type=Path, default=Path("/dev"), help="where device files are")
    return parser.parse_args()


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        sys.exit(f"FAIL on {socket.gethostname()}: {otherwise}")


def fabric(args: Namespace) -> str:
    return "EFA" if args.efa or not args.rdma else "RDMA"


def count_devices(args: Namespace) -> str:
    if args.device == "cuda":
        chips = torch.cuda.device_count()
    else:
        chips = len(list(args.dev.glob("neuron[0-9]*")))
    cards, expected = len(list(args.dev.glob("infiniband/uverbs[0-9]*"))), args.efa or args.rdma
    require(chips == args.chips, f"found {chips} chips, expected {args.chips}")
    require(cards >= expected, f"found {cards} {fabric(args)} devices, expected {expected}")
    return f"{chips} chips and {cards} {fabric(args)} devices"


@contextlib.contextmanager
def transport_log(device: str) -> Iterator[list[str]]:
    """Collects what the C libraries print. It is shown too, in case one of them aborts."""
    os.environ["NCCL_DEBUG" if device == "cuda" else "FI_LOG_LEVEL"] = "info"
    lines: list[str] = []
    streams = {fd: os.dup(fd) for fd in (1, 2)}
    with tempfile.NamedTemporaryFile() as copy:
        tee = subprocess.Popen(["tee", copy.name], stdin=subprocess.PIPE)
        assert tee.stdin
        for fd in streams:
            os.dup2(tee.stdin.fileno(), fd)
        try:
            yield lines
        finally:
            for fd, original in streams.items():
                os.dup2(original, fd)
            # A child process may hold the pipe open, so its end cannot be waited for.
            with tee.stdin as pipe:
                pipe.write(END_OF_LOG)
            while END_OF_LOG not in Path(copy.name).read_bytes() and tee.poll() is None:
                time.sleep(0.1)
            lines += copy.read().decode(errors="replace").splitlines()


def transport(lines: list[str]) -> str:
    """`efa`, `gIB` for RDMA, or what else. NCCL can choose EFA and fall back to sockets."""
    log = "\n".join(lines)
    for network in re.findall(r"Using network (.+)", log):
        if "libfabric" not in network.lower():
            return str(network).strip()
    opened = re.findall(r"(?:Selected provider is|Opened fabric:) ([\w./]+)", log, re.IGNORECASE)
    return "efa" if "efa" in opened else ", ".join(sorted(set(opened))) or "not libfabric"


def join_group(kind: str) -> tuple[torch.device, Callable[[], None]]:
    """This process's device, and the function that waits until it has done its work."""
    if kind == "neuron":
        import torch_xla
        import torch_xla.distributed.xla_backend

        dist.init_process_group("xla")
        return torch_xla.device(), lambda: torch_xla.sync(wait=True)
    if kind == "torch-neuron":
        import torch_neuronx

        dist.init_process_group("neuron")
        return torch.device("neuron", torch_neuronx.current_device()), torch_neuronx.synchronize
    if kind == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
        dist.init_process_group("nccl", device_id=device)
        return device, torch.cuda.synchronize
    dist.init_process_group("gloo")
    return torch.device("cpu"), lambda: None


def measure(args: Namespace) -> float:
    """Checks the sum, and returns the bus bandwidth in GB/s, as nccl-tests defines it."""
    device, wait = join_group(args.device)
    rank, world = dist.get_rank(), dist.get_world_size()
    tensor = torch.full((args.mib * 2**18,), rank % 2 + 1.0).to(device)
    dist.all_reduce(tensor)
    wait()
    expected = world + world // 2
    require(bool((tensor.cpu() == expected).all()), f"the sum is not {expected} throughout")
    seconds = []
    for _ in range(WARM_UP_ROUNDS + args.rounds):
        start = time.perf_counter()
        dist.all_reduce(tensor, dist.ReduceOp.MAX)
        wait()
        seconds.append(time.perf_counter() - start)
    median = sorted(seconds[WARM_UP_ROUNDS:])[args.rounds // 2]
    return float(args.mib * 2**20 / median * 2 * (world - 1) / world / 1e9)


def main() -> None:
    args = parse_arguments()
    devices = count_devices(args)
    wanted = "gIB" if args.rdma else "efa" if args.efa else None
    if os.environ["LOCAL_RANK"] != "0":
        measure(args)
    else:
        with contextlib.ExitStack() as stack:
            log = stack.enter_context(transport_log(args.device)) if wanted else []
            bandwidth = measure(args)
        found = f"{devices}, {dist.get_world_size()} ranks, bus bandwidth {bandwidth:.2f} GB/s"
        if wanted:
            used = transport(log)
            require(used == wanted, f"the transport is {used}, not {fabric(args)}")
        least = args.min_gb_per_second
        require(bandwidth >= least, f"{found}, expected at least {least:g} GB/s")
        over = f" over {fabric(args)}" if wanted else ""
        print(f"PASS on {socket.gethostname()}: {found}{over}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
