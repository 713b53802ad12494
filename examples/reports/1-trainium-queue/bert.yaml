apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: bert, namespace: training}
spec:
  schedulerName: volcano
  queue: test
  plugins: {svc: [], env: []}
  tasks:
    - name: worker
      replicas: 2
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: example.com/bert:1.0
              command: [torchrun, --nnodes=2, --nproc_per_node=32, --rdzv_backend=c10d]
              args: ["--rdzv_endpoint=bert-worker-0.bert:29500", pretrain.py]
              env: [{name: CCOM_SOCKET_IFNAME, value: eth0}]
              resources:
                limits: {aws.amazon.com/neuron: 16, vpc.amazonaws.com/efa: 8}
              volumeMounts: [{name: shm, mountPath: /dev/shm}]
          volumes: [{name: shm, emptyDir: {medium: Memory}}]
