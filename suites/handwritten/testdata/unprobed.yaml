# With no readiness probe the pod is ready at once, and it will never listen.
{{template "namespace" .}}
---
{{template "service" 9443}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: guard}
spec:
  selector: {matchLabels: {run: guard}}
  template:
    metadata: {labels: {run: guard}}
    spec:
      containers:
      - {name: guard, image: "tenterhook.local/webhook:dev", args: [--enable-webhooks=false]}
---
{{template "settle"}}
---
{{template "hook" .}}
