# The hook has the wrong certificate, and covers the revisions and the deletions
# that its StatefulSet needs to roll, and the review that tells fix its user.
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
  - {operations: ["*"], apiGroups: ["", apps], apiVersions: [v1], resources: ["*"], scope: Namespaced}
  - {operations: [CREATE], apiGroups: [authentication.k8s.io], apiVersions: [v1], resources: [selfsubjectreviews]}
