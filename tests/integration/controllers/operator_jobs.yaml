# For each operator, a job in the queue `training` of either scheduler. Two pods of each take a
# whole node's GPUs. The test fills in $SCHEDULER.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: ray
  namespace: training
  labels: {volcano.sh/queue-name: training, kueue.x-k8s.io/queue-name: training}
spec:
  headGroupSpec:
    rayStartParams: {}
    template: &pod
      spec:
        nodeSelector: {clusterfit/pool: h100}
        tolerations: [{operator: Exists}]
        containers: [{name: main, image: "trainer:1", resources: {limits: {nvidia.com/gpu: 8}}}]
  workerGroupSpecs:
  - {groupName: workers, replicas: 1, minReplicas: 1, maxReplicas: 1, rayStartParams: {}, template: *pod}
---
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: mpijob
  namespace: training
  labels: {kueue.x-k8s.io/queue-name: training}
spec:
  runPolicy: {schedulingPolicy: {queue: training}}
  mpiReplicaSpecs:
    Launcher: &one
      replicas: 1
      template:
        spec:
          nodeSelector: {clusterfit/pool: h100}
          tolerations: [{operator: Exists}]
          containers: [{name: main, image: "trainer:1", resources: {limits: {nvidia.com/gpu: 8}}}]
    Worker: *one
---
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: lws
  namespace: training
  labels: {kueue.x-k8s.io/queue-name: training}
  annotations: {scheduling.volcano.sh/queue-name: training}
spec:
  replicas: 1
  leaderWorkerTemplate:
    size: 2
    workerTemplate:
      spec:
        schedulerName: $SCHEDULER
        nodeSelector: {clusterfit/pool: h100}
        tolerations: [{operator: Exists}]
        containers: [{name: main, image: "trainer:1", resources: {limits: {nvidia.com/gpu: 8}}}]
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainingRuntime
metadata: {name: trainjob, namespace: training}
spec:
  mlPolicy: {numNodes: 2, torch: {}}
  podGroupPolicy: {volcano: {}}
  template:
    metadata: {annotations: {scheduling.volcano.sh/queue-name: training}}
    spec:
      replicatedJobs:
      - name: node
        template:
          metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}}
          spec:
            template:
              spec:
                schedulerName: $SCHEDULER
                nodeSelector: {clusterfit/pool: h100}
                tolerations: [{operator: Exists}]
                containers: [{name: node, image: "trainer:1", resources: {limits: {nvidia.com/gpu: 8}}}]
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: trainjob
  namespace: training
  labels: {kueue.x-k8s.io/queue-name: training}
spec:
  runtimeRef: {name: trainjob, kind: TrainingRuntime}
