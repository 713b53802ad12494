workerPoolSpecs:
  - machineSpec: {machineType: ct5lp-hightpu-8t, tpuTopology: 2x4}
    replicaCount: 1
    containerSpec:
      imageUri: example.com/torch-xla-train:1.0
