# This job is wrong on purpose: it names a queue that the trainium stack does not make.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: bert, namespace: training}
spec:
  queue: test
  tasks:
    - name: worker
      replicas: 1
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: example.com/bert:1.0
              command: [torchrun, --standalone, --nproc-per-node=32, train.py]
              resources:
                limits: {aws.amazon.com/neuron: 16}
              volumeMounts: [{name: shm, mountPath: /dev/shm}]
          volumes: [{name: shm, emptyDir: {medium: Memory}}]
