# With tenterhook-read and tenterhook-probe, what `tenterhook fix` and
# `tenterhook undo` need. Whoever may change webhooks, workloads and Secrets can
# take over the cluster, so bind it as you would cluster-admin.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenterhook-fix
rules:
  # delete is for --allow delete-registration, and create for undoing that.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [patch, delete, create]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [patch, delete, create]
  # --allow disable-conversion saves the CRD's objects first, and so also needs
  # list on those.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [patch]
  # ReplicaSets, pods and namespaces are only annotated, to wake a controller.
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets, replicasets]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [services, pods, namespaces]
    verbs: [patch]
  # For pods that no rollout replaces.
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # To see, before a pod is stopped, that its successor could start. Pods are
  # created only as dry runs.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  # delete is for undoing a create.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, patch, delete]
  - apiGroups: [cert-manager.io]
    resources: [certificates, issuers]
    verbs: [get, create, patch, delete]
