# The cluster of the report: no queue called "test", and fewer nodes than the job needs.
kind: trainium
name: trainium
region: us-west-2
kubernetes_version: "1.35"
pools:
  - {name: trn1, instance_type: trn1.32xlarge, zone: usw2-az4, nodes: 1}
queues:
  - name: training
jobs: []
