# The absent Secret is mounted twice: its CA comes first, and its pair has a source
# for each file.
{{template "namespace" .}}
---
{{template "service" 9443}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: guard}
spec:
  selector: {matchLabels: {run: guard}}
  template:
    metadata: {labels: {run: guard}}
    spec:
      containers:
      - name: guard
        image: tenterhook.local/webhook:dev
        args: [--cert-dir=$(HOME)/id]
        env: [{name: HOME, value: /srv}]
        volumeMounts: [{name: ca, mountPath: /etc/ca}, {name: id, mountPath: /srv/id}]
      volumes:
      - {name: ca, secret: {secretName: identity, items: [{key: root.pem, path: ca.crt}]}}
      - name: id
        projected:
          sources:
          - secret: {name: identity, items: [{key: public, path: tls.crt}]}
          - secret: {name: identity, items: [{key: private, path: tls.key}]}
---
{{template "settle"}}
---
{{template "hook" .}}
