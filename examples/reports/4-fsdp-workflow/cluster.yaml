# A cluster that the workflow has no line for, and so takes for p5.48xlarge.
kind: p5
name: h200
region: us-east-2
kubernetes_version: "1.35"
pools:
  - {name: h200, instance_type: p5en.48xlarge, zone: use2-az1, nodes: 4}
queues:
  - name: training
operators: [pytorchjob]
jobs: []
