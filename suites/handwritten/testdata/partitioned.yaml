# A restart of this StatefulSet would leave its first pod as it is.
{{template "namespace" .}}
---
{{template "service" 9443}}
---
{{template "secret" (issue "door.elsewhere.svc")}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: guard}
spec:
  serviceName: door
  replicas: 2
  podManagementPolicy: Parallel
  updateStrategy: {rollingUpdate: {partition: 1}}
  selector: {matchLabels: {run: guard}}
  template:
    metadata: {labels: {run: guard}}
    spec:
      containers:
      - name: guard
        image: tenterhook.local/webhook:dev
        args: [--cert-dir=/srv/id]
        volumeMounts: [{name: id, mountPath: /srv/id}]
      volumes: [{name: id, secret: {secretName: identity}}]
---
{{template "settle"}}
---
{{template "hook" .}}
