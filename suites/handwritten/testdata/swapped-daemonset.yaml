# An upgrade gave a DaemonSet its sibling's image. A ControllerRevision has its own.
{{define "daemon" -}}
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: guard}
spec:
  selector: {matchLabels: {run: guard}}
  template:
    metadata: {labels: {run: guard}}
    spec: {containers: [{name: main, image: "tenterhook.local/{{.}}/cmd/webhook:dev"}]}
{{- end}}
{{template "namespace" .}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: reader}
rules: [{apiGroups: [""], resources: [secrets], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reader}
subjects: [{kind: ServiceAccount, namespace: {{.Name}}, name: default}]
---
{{with issue "door.swapped-daemonset.svc" -}}
{apiVersion: v1, kind: Secret, metadata: {name: webhook-certs}, data: {tls.crt: {{b64 .CertPEM}}, tls.key: {{b64 .KeyPEM}}}}
{{- end}}
---
{{with issue "side.swapped-daemonset.svc" -}}
{apiVersion: v1, kind: Secret, metadata: {name: net-istio-webhook-certs}, data: {tls.crt: {{b64 .CertPEM}}, tls.key: {{b64 .KeyPEM}}}}
{{- end}}
---
{{template "service" 9443}}
---
{apiVersion: v1, kind: Service, metadata: {name: side}, spec: {selector: {run: side}, ports: [{port: 443, targetPort: 9443}]}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: side}
spec:
  selector: {matchLabels: {run: side}}
  template:
    metadata: {labels: {run: side}}
    spec: {containers: [{name: main, image: "tenterhook.local/net-istio/cmd/webhook:dev"}]}
---
{{template "daemon" "serving"}}
---
{{template "settle"}}
---
{{template "daemon" "net-istio"}}
---
{{template "settle"}}
---
{{template "hook" .}}
