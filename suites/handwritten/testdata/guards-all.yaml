# The hook covers all that the controllers write for a pod, so not even a ReplicaSet is made.
{{template "namespace" .}}
---
{{template "service" 7001}}
---
{{template "secret" (issue "door.guards-all.svc")}}
---
{{template "settle"}}
---
{{template "hook" .}}
  - {operations: [CREATE, UPDATE], apiGroups: [""], apiVersions: ["*"], resources: [pods, pods/binding, pods/status, serviceaccounts/token, endpoints]}
  - {operations: [CREATE, UPDATE], apiGroups: [apps, discovery.k8s.io], apiVersions: ["*"], resources: [replicasets, endpointslices]}
---
{{template "deployment"}}
