"""A Slurm site that exists. `clusterfit synth slurm` writes sbatch scripts that fit it."""

from blueprints import Partition, SlurmBlueprint

blueprint = SlurmBlueprint(
    name="slurm",
    # Copy these from `sinfo -o "%P %D %G %c %m %l"`.
    partitions=[
        Partition(
            name="gpu",
            nodes=2,
            gpu="h100",
            gpus_per_node=8,
            cpus_per_node=96,
            memory_gib=1000,
            max_time="2-00:00:00",
        )
    ],
    # What every node sees, and each node's own disk. Caches must go on the second.
    shared_paths=["/home"],
    local_scratch="/tmp",
    # With `jobs` left out, you get a streaming example. To declare your own, import Job and set
    # jobs=[Job(name="train", image="train.sif", command=["torchrun", "train.py"], nodes=2)],
)
