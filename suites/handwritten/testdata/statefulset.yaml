# The Secret is absent, is projected, and has keys of its own.
{{template "namespace" .}}
---
{{template "service" "https"}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: keeper}
spec:
  serviceName: door
  selector: {matchLabels: {run: guard}}
  template:
    metadata: {labels: {run: guard}}
    spec:
      containers:
      - name: main
        image: tenterhook.local/webhook:dev
        args: [--port=6443, --cert-dir=/var/run/mixed/pair]
        ports: [{name: https, containerPort: 6443}]
        volumeMounts: [{name: mixed, mountPath: /var/run/mixed}]
      volumes:
      - name: mixed
        projected:
          sources:
          - downwardAPI: {items: [{path: name, fieldRef: {fieldPath: metadata.name}}]}
          - secret: {name: keeper-pair, items: [{key: public, path: pair/tls.crt}, {key: private, path: pair/tls.key}]}
---
{{template "settle"}}
---
{{template "hook" .}}
