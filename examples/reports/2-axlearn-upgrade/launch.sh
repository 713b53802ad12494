#!/bin/bash
export XLA_FLAGS="--xla_gpu_enable_latency_hiding_scheduler=true
  --xla_gpu_enable_async_all_gather=true --xla_gpu_enable_async_reduce_scatter=true
  --xla_gpu_enable_async_all_reduce=true --xla_gpu_enable_triton_gemm=false"

python3 -m axlearn.common.launch_trainer_main \
  --module=gke_fuji --config=fuji-7B-b512-fsdp8 \
  --trainer_dir=/tmp/trainer --jax_backend=gpu \
  --num_processes=8 --process_id="$PROCESS_ID" \
  --distributed_coordinator=fuji-j-0-0.fuji
