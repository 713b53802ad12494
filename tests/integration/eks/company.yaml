# One cluster for a whole company: GPU, Trainium and CPU pools. Every id here is made up.
kind: eks
name: company
region: us-east-2
kubernetes_version: '1.35'
node_repair: true
monitoring: true
deletion_protection: true
operators: [ray, mpijob, trainjob]
pools:
- {name: h200, instance_type: p5en.48xlarge, zone: use2-az1, nodes: 16, capacity: {kind: capacity-block, id: cr-0123456789abcdef0}}
- {name: trn2, instance_type: trn2.48xlarge, zone: use2-az3, nodes: 2}
- {name: eval, instance_type: g6e.12xlarge, zone: use2-az2, min_nodes: 0, max_nodes: 4}
- {name: cpu, instance_type: m7i.8xlarge, zone: use2-az1, min_nodes: 0, max_nodes: 10}
queues:
- name: pretrain
  weight: 3
  min_accelerators: {gpu: 96}
  buckets: [{name: our-checkpoints, prefix: pretrain/}]
- name: evals
  max_accelerators: {gpu: 16}
  pools: [eval, cpu]
jobs:
- {name: train, image: example.com/train:1, command: torchrun train.py --out s3://our-checkpoints/pretrain/a, pool: h200, queue: pretrain, nodes: 16, priority: high}
- {name: score, image: example.com/train:1, command: python score.py, pool: eval, queue: evals, accelerators: 1, priority: low, timeout: 2h}
- {name: tokenize, image: example.com/train:1, command: python tokenize.py, pool: cpu, queue: evals, cpus: 8, memory_gib: 32}
