apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: $MODEL-fsdp, namespace: training}
spec:
  runPolicy:
    schedulingPolicy: {queue: training}
  elasticPolicy: {rdzvBackend: c10d, minReplicas: $NUM_NODES, maxReplicas: $NUM_NODES}
  pytorchReplicaSpecs:
    Worker:
      replicas: $NUM_NODES
      restartPolicy: OnFailure
      template:
        spec:
          containers:
            - name: pytorch
              image: example.com/fsdp:1.0
              command: [torchrun, --nproc_per_node=8, train.py]
              resources:
                limits:
                  nvidia.com/gpu: $GPU_PER_NODE
                  vpc.amazonaws.com/efa: $EFA_PER_NODE
              volumeMounts: [{name: shm, mountPath: /dev/shm}]
          volumes: [{name: shm, emptyDir: {medium: Memory}}]
