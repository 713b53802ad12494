"""Fails unless all of a job's processes join one group. It uses no accelerator."""

import argparse
import sys

import torch
import torch.distributed as distributed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, required=True)
    expected = parser.parse_args().processes
    distributed.init_process_group("gloo")
    count = torch.ones(1)
    distributed.all_reduce(count)
    distributed.destroy_process_group()
    if int(count) != expected:
        sys.exit(f"FAILED: {int(count)} processes joined, expected {expected}")
    print(f"PASSED: all {expected} processes joined")


if __name__ == "__main__":
    main()
