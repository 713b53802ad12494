"""A Slurm site that exists: two MI300X nodes over RoCE. It yields sbatch scripts, no Terraform."""

from blueprints import Partition, SlurmBlueprint, StreamingTrain

blueprint = SlurmBlueprint(
    name="rocm",
    partitions=[
        Partition(
            name="gpu",
            nodes=2,
            gpu="mi300x",
            gpus_per_node=8,
            cpus_per_node=112,
            memory_gib=2000,
            max_time="7-00:00:00",
            # The fabric of Oracle Cloud's BM.GPU.MI300X.8. Ask your site for its own values.
            rdma_devices=[f"mlx5_{number}" for number in (0, 2, 3, 4, 5, 7, 8, 9)],
            fabric_env={
                "NCCL_IB_GID_INDEX": "3",
                "NCCL_IB_TC": "41",
                "NCCL_IB_SL": "0",
                "NCCL_IB_TIMEOUT": "22",
                "NCCL_IB_QPS_PER_CONNECTION": "1",
                "NCCL_IB_SPLIT_DATA_ON_QPS": "0",
            },
        )
    ],
    shared_paths=["/home"],
    local_scratch="/mnt/nvme",
    jobs=[StreamingTrain(nodes=2, max_restarts=2)],
)
