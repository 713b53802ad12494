apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: root}
spec: {capability: {nvidia.com/gpu: 1}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: research}
spec: {parent: root, capability: {nvidia.com/gpu: 16}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: interns}
spec: {parent: research, capability: {cpu: "10", nvidia.com/gpu: 24}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: shared}
spec:
  cohortName: everybody
  resourceGroups:
    - coveredResources: [cpu, nvidia.com/gpu]
      flavors:
        - name: reserved
          resources:
            - {name: cpu, nominalQuota: 100}
            - {name: nvidia.com/gpu, nominalQuota: 16, borrowingLimit: 4}
        - name: spot
          resources:
            - {name: cpu, nominalQuota: 100, borrowingLimit: 0}
            - {name: nvidia.com/gpu, nominalQuota: 8, borrowingLimit: 0}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: batch, namespace: team}
spec: {clusterQueue: shared}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: orphan, namespace: team}
spec: {clusterQueue: deleted}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: bucket}
spec:
  accessModes: [ReadOnlyMany]
  capacity: {storage: 1Ti}
  csi: {driver: s3.csi.aws.com, volumeHandle: bucket, volumeAttributes: {key: hunter2-do-not-leak}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, namespace: team}
spec:
  accessModes: [ReadOnlyMany]
  resources: {requests: {storage: 1Ti}}
  volumeName: bucket
---
apiVersion: v1
kind: Secret
metadata: {name: token, namespace: team}
stringData: {token: hunter2-do-not-leak}
