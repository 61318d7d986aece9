# With tenterhook-read, what `tenterhook diagnose` needs to shake hands with each
# backend and to try the API server's route to it. It allows no write, but does
# let its holder connect to any pod.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenterhook-probe
rules:
  # A port-forward starts with a POST over SPDY, and with a GET over WebSocket.
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [create, get]
  - apiGroups: [""]
    resources: [services/proxy]
    verbs: [get]
