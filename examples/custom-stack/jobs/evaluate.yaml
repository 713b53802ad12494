apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: evaluate, namespace: research}
spec:
  queue: research
  tasks:
    - name: worker
      replicas: 1
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: example.com/train:1.0
              command: [python, evaluate.py]
              resources:
                limits: {nvidia.com/gpu: 1}
              volumeMounts: [{name: shm, mountPath: /dev/shm}]
          volumes: [{name: shm, emptyDir: {medium: Memory}}]
