"""Trains a Llama model from scratch with FSDP, on GPUs, Trainium or CPUs. Run it with torchrun."""

import math
import os
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

SHAPE = "layers width feed-forward heads kv-heads vocabulary sequence-length rope-base"
# The logits of a whole sequence would take more than 10 GB with Llama 3's vocabulary.
LOSS_CHUNK_TOKENS = 1024


def parse_arguments() -> Namespace:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "neuron", "cpu"], default="cuda")
    for name in (*SHAPE.split(), "steps", "batch-size"):
        parser.add_argument(f"--{name}", type=int, required=True)
    parser.add_argument("--learning-rate", type=float, default=1e-4)
    parser.add_argument("--data-dir", type=Path, help=".npy files; left out, synthetic data")
    return parser.parse_args()


def rotate(heads: Tensor, angles: Tensor) -> Tensor:
    first, second = heads.float().chunk(2, dim=-1)
    cos, sin = angles.cos(), angles.sin()
    return torch.cat((first * cos - second * sin, first * sin + second * cos), -1).type_as(heads)


class Layer(nn.Module):  # type: ignore[misc]
    def __init__(self, shape: Namespace) -> None:
        super().__init__()
        self.head_width = shape.width // shape.heads
        self.attention_norm = nn.RMSNorm(shape.width, eps=1e-5)
        self.query = nn.Linear(shape.width, shape.width, bias=False)
        self.key = nn.Linear(shape.width, shape.kv_heads * self.head_width, bias=False)
        self.value = nn.Linear(shape.width, shape.kv_heads * self.head_width, bias=False)
        self.projection = nn.Linear(shape.width, shape.width, bias=False)
        self.feed_forward_norm = nn.RMSNorm(shape.width, eps=1e-5)
        self.gate = nn.Linear(shape.width, shape.feed_forward, bias=False)
        self.up = nn.Linear(shape.width, shape.feed_forward, bias=False)
        self.down = nn.Linear(shape.feed_forward, shape.width, bias=False)

    def forward(self, hidden: Tensor, angles: Tensor) -> Tensor:
        return checkpoint(self.compute, hidden, angles, use_reentrant=False)

    def compute(self, hidden: Tensor, angles: Tensor) -> Tensor:
        normed = self.attention_norm(hidden)
        query, key, value = (
            linear(normed).unflatten(-1, (-1, self.head_width)).transpose(1, 2)
            for linear in (self.query, self.key, self.value)
        )
        attended = functional.scaled_dot_product_attention(
            rotate(query, angles), rotate(key, angles), value, is_causal=True, enable_gqa=True
        )
        hidden = hidden + self.projection(attended.transpose(1, 2).flatten(2))
        normed = self.feed_forward_norm(hidden)
        return hidden + self.down(functional.silu(self.gate(normed)) * self.up(normed))


class Llama(nn.Module):  # type: ignore[misc]
    def __init__(self, shape: Namespace) -> None:
        super().__init__()
        self.head_width, self.rope_base = shape.width // shape.heads, shape.rope_base
        self.embedding = nn.Embedding(shape.vocabulary, shape.width)
        self.layers = nn.ModuleList(Layer(shape) for _ in range(shape.layers))
        self.norm = nn.RMSNorm(shape.width, eps=1e-5)
        self.output = nn.Linear(shape.width, shape.vocabulary, bias=False)

    def forward(self, tokens: Tensor) -> Tensor:
        """The mean loss of predicting each token from those before it."""
        hidden, targets = self.embedding(tokens[:, :-1]), tokens[:, 1:].flatten()
        exponents = torch.arange(0, self.head_width, 2, device=tokens.device) / self.head_width
        positions = torch.arange(hidden.shape[1], device=tokens.device)
        angles = torch.outer(positions, self.rope_base**-exponents)
        for layer in self.layers:
            hidden = layer(hidden, angles)
        rows = self.norm(hidden).flatten(0, 1)
        chunks = zip(rows.split(LOSS_CHUNK_TOKENS), targets.split(LOSS_CHUNK_TOKENS), strict=True)
        losses = [checkpoint(self.summed_loss, *chunk, use_reentrant=False) for chunk in chunks]
        return sum(losses) / len(targets)

    def summed_loss(self, rows: Tensor, targets: Tensor) -> Tensor:
        return functional.cross_entropy(self.output(rows).float(), targets, reduction="sum")


def sharded_model(args: Namespace, device: torch.device) -> Llama:
    """Builds the model without memory and then fills each shard, since no node holds it whole."""
    with torch.device("meta"):
        model = Llama(args)
    mesh = init_device_mesh(device.type, (dist.get_world_size(),))
    compute = torch.float32 if device.type == "cpu" else torch.bfloat16
    # Casting the inputs would round the rotary angles to 16 bits.
    precision = MixedPrecisionPolicy(compute, torch.float32, cast_forward_inputs=False)
    for module in (*model.layers, model.embedding, model):
        fully_shard(module, mesh=mesh, mp_policy=precision)
    model.to_empty(device=device)
    torch.manual_seed(dist.get_rank())
    with torch.no_grad():
        for parameter in model.parameters():
            shard = parameter.to_local()
            shard.fill_(1) if parameter.dim() == 1 else shard.normal_(std=0.02)
    return model


def synthetic_batches(args: Namespace, random: numpy.random.Generator) -> Iterator[numpy.ndarray]:
    """Tokens drawn by Zipf's law, so that there is something to learn."""
    while True:
        draws = random.random((args.batch_size, args.sequence_length + 1))
        yield (args.vocabulary**draws).astype(numpy.int64) - 1


def file_batches(args: Namespace, random: numpy.random.Generator) -> Iterator[numpy.ndarray]:
    length = args.sequence_length + 1
    files = [numpy.load(path, mmap_mode="r") for path in sorted(args.data_dir.glob("*.npy"))]
    rows = [row for row in files if row.ndim == 1 and len(row) >= length]
    if not rows:
        sys.exit(f"{args.data_dir} holds no .npy file with one row of at least {length} tokens")
    starts = numpy.array([len(row) - length + 1 for row in rows])
    while True:
        chosen = random.choice(len(rows), args.batch_size, p=starts / starts.sum())
        spans = [rows[index][random.integers(starts[index]) :][:length] for index in chosen]
        batch = numpy.stack(spans).astype(numpy.int64)
        if batch.max() >= args.vocabulary:
            sys.exit(f"{args.data_dir} holds token {batch.max()}, which the model does not have")
        yield batch


def join_group(kind: str) -> torch.device:
    if kind == "cpu":
        dist.init_process_group("gloo")
        return torch.device("cpu")
    if kind == "neuron":
        import torch_neuronx

        dist.init_process_group("neuron")
        return torch.device("neuron", torch_neuronx.current_device())
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
    dist.init_process_group("nccl", device_id=device)
    return device


def main() -> None:
    args = parse_arguments()
    device = join_group(args.device)
    rank, world = dist.get_rank(), dist.get_world_size()
    model = sharded_model(args, device)
    if rank == 0:
        whole = sum(parameter.numel() for parameter in model.parameters())
        own = sum(parameter.to_local().numel() for parameter in model.parameters())
        print(f"{whole} parameters, of which rank 0 holds {own}")
    # The fused kernel needs no copy of the moments, as the default one does.
    fused = device.type != "neuron"
    optimizer = torch.optim.AdamW(model.parameters(), args.learning_rate, (0.9, 0.95), fused=fused)
    random = numpy.random.default_rng(rank)
    batches = (file_batches if args.data_dir else synthetic_batches)(args, random)
    for step in range(1, args.steps + 1):
        start = time.perf_counter()
        loss = model(torch.from_numpy(next(batches)).to(device))
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        mean = loss.detach() / world
        dist.all_reduce(mean)
        if not math.isfinite(mean.item()):
            sys.exit("The loss is not a number.")
        if rank == 0:
            speed = world * args.batch_size * args.sequence_length / (time.perf_counter() - start)
            print(f"step {step} loss {mean.item():.4f} ranks {world} tokens/s {speed:.0f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
