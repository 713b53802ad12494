kind: slurm
name: rocm
partitions:
  - {name: gpu, nodes: 2, gpu: mi300x, gpus_per_node: 8, cpus_per_node: 112, memory_gib: 2000, default: true}
shared_paths: [/home]
local_scratch: /mnt/nvme
