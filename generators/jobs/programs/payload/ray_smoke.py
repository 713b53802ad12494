"""Fails unless the Ray cluster has all of its nodes, and each runs a task."""

import argparse
import sys

import ray


def node_id() -> str:
    return str(ray.get_runtime_context().get_node_id())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, required=True)
    expected = parser.parse_args().nodes
    ray.init()
    strategies = ray.util.scheduling_strategies
    task = ray.remote(node_id)
    calls = [
        task.options(
            scheduling_strategy=strategies.NodeAffinitySchedulingStrategy(node["NodeID"], False)
        ).remote()
        for node in ray.nodes()
        if node["Alive"]
    ]
    answered = len(set(ray.get(calls)))
    if answered != expected:
        sys.exit(f"FAILED: {answered} nodes ran a task, expected {expected}")
    print(f"PASSED: a task ran on each of {answered} nodes")


if __name__ == "__main__":
    main()
