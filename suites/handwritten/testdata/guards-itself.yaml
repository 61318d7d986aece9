# The hook has the wrong certificate, and covers every write of its own repair.
{{template "namespace" .}}
---
{{template "service" 7001}}
---
{{template "secret" (issue "door.elsewhere.svc")}}
---
{{template "deployment"}}
---
{{template "settle"}}
---
{{template "hook" .}}
  - {operations: [CREATE, UPDATE], apiGroups: ["", apps], apiVersions: [v1], resources: [secrets, pods, deployments]}
