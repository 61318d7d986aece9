# Optional. Lets `tenterhook diagnose` have the API server itself call a hook, as
# a second opinion on its own probes.
#
# tenterhook sends only dry runs, but RBAC has no verb for that: whoever holds
# this role can really write. So it starts with one kind. Add those that your
# hooks guard or convert; diagnose names each right that it would have used.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenterhook-dry-run
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, list, patch]
  # For a conversion webhook, get and list are enough once an object is stored.
  # - apiGroups: [example.com]
  #   resources: [widgets]
  #   verbs: [get, list]
