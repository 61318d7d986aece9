# The targetPort is a name, and the old pod holds a health port that the new one needs.
{{template "namespace" .}}
---
{{template "service" "hook"}}
---
{{template "secret" (issue "door.host-network.svc")}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: guard}
spec:
  selector: {matchLabels: {run: guard}}
  template:
    metadata: {labels: {run: guard}}
    spec:
      hostNetwork: true
      containers:
      - name: guard
        image: tenterhook.local/webhook:dev
        args: [--cert-dir, /id, --port, "10250", --health-port, "18081"]
        ports: [{name: hook, containerPort: 10250}, {name: health, containerPort: 18081}]
        readinessProbe: {httpGet: {port: health, path: /healthz}, periodSeconds: 1}
        livenessProbe: {tcpSocket: {port: 10250}}
        volumeMounts: [{name: id, mountPath: /id}]
      volumes: [{name: id, secret: {secretName: identity}}]
---
{{template "settle"}}
---
{{template "hook" .}}
