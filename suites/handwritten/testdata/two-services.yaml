# One workload serves two hooks, and its certificate is for only one of them.
{{template "namespace" .}}
---
{{template "service" 7001}}
---
{apiVersion: v1, kind: Service, metadata: {name: window}, spec: {selector: {run: guard}, ports: [{port: 443, targetPort: 7001}]}}
---
{{template "secret" (issue "window.two-services.svc")}}
---
{{template "deployment"}}
---
{{template "settle"}}
---
{{template "hook" .}}
- name: window.example.com
  admissionReviewVersions: [v1beta1]
  sideEffects: None
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: two-services}}
  clientConfig:
    caBundle: {{b64 .CA.CertPEM}}
    service: {namespace: two-services, name: window, path: /validate}
  rules:
  - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [serviceaccounts]}
