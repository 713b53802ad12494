"""Trains a small classifier on shards that each node streams into its own cache.

Usage: torchrun THIS s3://BUCKET/PREFIX
"""

import os
import sys

import torch
import torch.distributed as dist
from streaming import StreamingDataset
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

BATCH = 32
FEATURES = 32


def join_ranks() -> torch.device:
    if not torch.cuda.is_available():
        dist.init_process_group("gloo")
        return torch.device("cpu")
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
    # A ROCm build of PyTorch uses RCCL under this name.
    dist.init_process_group("nccl")
    return device


def main(remote: str) -> None:
    device = join_ranks()
    # All ranks of a node share one cache, and no two nodes may. Give each stream its own folder.
    cache = os.environ["DATA_CACHE"] + "/train"
    dataset = StreamingDataset(remote=remote, local=cache, batch_size=BATCH, shuffle=True)
    model = DistributedDataParallel(torch.nn.Linear(FEATURES, 2).to(device))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    samples = torch.zeros((), device=device)
    for step, batch in enumerate(DataLoader(dataset, batch_size=BATCH)):
        scores = model(batch["point"].to(device))
        loss = torch.nn.functional.cross_entropy(scores, batch["side"].to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        samples += len(scores)
        if dist.get_rank() == 0 and step % 8 == 0:
            print(f"step {step}: loss {loss.item():.3f}", flush=True)
    dist.all_reduce(samples)
    if dist.get_rank() == 0:
        print(f"{dist.get_world_size()} ranks read {int(samples)} samples", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1])
