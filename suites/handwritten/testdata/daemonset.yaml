# The Secret has empty values, and each file is a subPath.
{{template "namespace" .}}
---
{{template "service" 9443}}
---
{apiVersion: v1, kind: Secret, metadata: {name: blob}, data: {one: "", two: ""}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {run: guard}}
  template:
    metadata: {labels: {run: guard}}
    spec:
      containers:
      - name: main
        image: tenterhook.local/webhook:dev
        volumeMounts:
        - {name: blob, mountPath: /tmp/k8s-webhook-server/serving-certs/tls.crt, subPath: one}
        - {name: blob, mountPath: /tmp/k8s-webhook-server/serving-certs/tls.key, subPath: two}
      volumes: [{name: blob, secret: {secretName: blob}}]
---
{{template "settle"}}
---
{{template "hook" .}}
