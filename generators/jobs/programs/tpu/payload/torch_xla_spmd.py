"""Trains a small network on made-up data with PyTorch/XLA, data-parallel over the slice.

It uses SPMD: one process on each host drives all of the host's chips, so that there is no
rendezvous between local processes, as there is under `torch_xla.launch`.
"""

import argparse
import math
import sys

import numpy as np
import torch
import torch_xla
import torch_xla.distributed.spmd as spmd
import torch_xla.runtime as runtime

WIDTH = 128
ROWS_PER_DEVICE = 32
STEPS_PER_REPORT = 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", type=int, required=True)
    parser.add_argument("--steps", type=int, required=True)
    options = parser.parse_args()
    runtime.use_spmd()
    devices = runtime.global_runtime_device_count()
    if devices != options.devices:
        sys.exit(f"FAILED: PyTorch/XLA sees {devices} devices, not {options.devices}")

    # With one seed, all hosts make the same weights and batches, and each loads its own rows.
    torch.manual_seed(0)
    device = torch_xla.device()
    mesh = spmd.Mesh(np.arange(devices), (devices,), ("data",))
    layers = torch.nn.Linear(WIDTH, WIDTH), torch.nn.ReLU(), torch.nn.Linear(WIDTH, 1)
    model = torch.nn.Sequential(*layers).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02)
    for step in range(1, options.steps + 1):
        inputs = torch.randn(ROWS_PER_DEVICE * devices, WIDTH).to(device)
        spmd.mark_sharding(inputs, mesh, ("data", None))
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(model(inputs), torch.sin(inputs[:, :1]))
        loss.backward()
        optimizer.step()
        torch_xla.sync()
        if step in (1, options.steps) or step % STEPS_PER_REPORT == 0:
            print(f"step {step} loss {loss.item():.4f}", flush=True)
            if not math.isfinite(loss.item()):
                sys.exit("FAILED: the loss is not finite")
    print(f"PASSED: {options.steps} steps on {devices} devices", flush=True)


if __name__ == "__main__":
    main()
