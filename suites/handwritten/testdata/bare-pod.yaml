# Nothing owns the pod, and its Secret is absent.
{{template "namespace" .}}
---
{{template "service" 4000}}
---
apiVersion: v1
kind: Pod
metadata: {name: alone, labels: {run: guard}}
spec:
  containers:
  - name: main
    image: tenterhook.local/webhook:dev
    command: [/webhook, --port, "4000", --cert-dir, /data]
    volumeMounts: [{name: data, mountPath: /data}]
  volumes: [{name: data, secret: {secretName: stuff}}]
---
{{template "settle"}}
---
{{template "hook" .}}
