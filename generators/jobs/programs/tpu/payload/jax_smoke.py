"""Fails unless JAX sees every device of the job and can add up a number from each."""

import argparse
import sys

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec


def sum_across_devices(values: np.ndarray) -> int:
    """Puts one value on each device, so that the sum has to cross hosts and slices."""
    mesh = Mesh(np.array(jax.devices()), ("devices",))
    spread = NamedSharding(mesh, PartitionSpec("devices"))
    array = jax.make_array_from_callback(values.shape, spread, lambda index: values[index])
    return int(jax.jit(jax.numpy.sum, out_shardings=NamedSharding(mesh, PartitionSpec()))(array))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", type=int, required=True)
    parser.add_argument("--hosts", type=int, required=True)
    expected = parser.parse_args()
    if expected.hosts > 1:
        jax.distributed.initialize()
    seen = f"{jax.device_count()} devices on {jax.process_count()} hosts"
    if (jax.device_count(), jax.process_count()) != (expected.devices, expected.hosts):
        sys.exit(f"FAILED: JAX sees {seen}, not {expected.devices} on {expected.hosts}")
    values = np.arange(1, expected.devices + 1, dtype=np.int32)
    total = sum_across_devices(values)
    if total != values.sum():
        sys.exit(f"FAILED: the sum over {seen} is {total}, not {values.sum()}")
    print(f"PASSED: host {jax.process_index()} sees {seen}", flush=True)


if __name__ == "__main__":
    main()
