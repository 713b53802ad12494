"""Starts AXLearn's trainer, fitted to the job's size. Takes all of AXLearn's flags too."""

# This import sets the TPU compiler's flags, so it comes before any other that loads JAX.
from axlearn.common import launch  # isort: skip

import importlib
import importlib.util
from collections.abc import Callable
from typing import Any

import jax
from absl import app, flags
from axlearn.common import file_system, launch_trainer, measurement
from axlearn.common.config import config_for_function, get_named_trainer_config

STEPS = flags.DEFINE_integer("steps", None, "Training steps, instead of the config's.")
BATCH_SIZE = flags.DEFINE_integer("batch_size", None, "Sequences a device, likewise.")
CHECKPOINTS = flags.DEFINE_bool("checkpoints", True, "Whether all nodes share trainer_dir.")


def import_configs(name: str) -> str:
    """Imports the module here, where its errors are seen. AXLearn's own search takes any
    ImportError, KeyError or AttributeError in it for a missing config (apple/axlearn#463)."""
    top = name.partition(".")[0]
    if not importlib.util.find_spec(top) and importlib.util.find_spec(f"axlearn.experiments.{top}"):
        name = f"axlearn.experiments.{name}"
    return importlib.import_module(name).__name__


def fit(config: Any) -> None:
    if STEPS.value:
        config.max_step = STEPS.value
        config.log_every_n_steps = config.log_every_n_steps or min(max(STEPS.value // 10, 1), 100)
        if hasattr(config.checkpointer.save_policy, "max_step"):
            config.checkpointer.save_policy.max_step = STEPS.value
    if BATCH_SIZE.value:
        for reader in (config, *config.evalers.values()):
            dispatcher = reader.input.input_dispatcher
            if dispatcher is None:
                raise SystemExit("This config has no input dispatcher: set batch_size to None.")
            dispatcher.global_logical_batch_size = BATCH_SIZE.value * jax.device_count()
    if not CHECKPOINTS.value:
        config.checkpointer.save_policy = config_for_function(never)


def never() -> Callable[..., bool]:
    return lambda **_: False


def main(_: list[str]) -> None:
    measurement.initialize(flags.FLAGS)
    # Before the import, since a module that touches a device would keep the group from forming.
    launch.setup()
    module = import_configs(flags.FLAGS.module)
    make_config = get_named_trainer_config(flags.FLAGS.config, config_module=module)
    config = launch_trainer.get_trainer_config(make_config)
    fit(config)
    # AXLearn writes there without making it, which only a bucket forgives.
    file_system.makedirs(config.dir)
    config.set(recorder=config_for_function(lambda: measurement.global_recorder))
    measurement.start_monitoring()
    launch_trainer.run_trainer(config)


if __name__ == "__main__":
    measurement.define_flags()
    app.run(main)
