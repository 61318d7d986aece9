# The hook is there before its namespace, and refuses the default ServiceAccount.
{{template "hook" .}}
  - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [serviceaccounts]}
---
{{template "namespace" .}}
---
{{template "service" 7001}}
---
{{template "secret" (issue "door.no-account.svc")}}
---
{{template "deployment"}}
