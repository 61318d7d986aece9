# One node, tuned to run the whole catalogue side by side. It is thrown away
# afterwards, so nothing here is safe for a cluster that you mean to keep.
#
#   kind create cluster --config kind-configs/default.yaml
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
nodes:
  - role: control-plane
kubeadmConfigPatches:
  - |
    kind: ClusterConfiguration
    etcd:
      local:
        extraArgs:
          unsafe-no-fsync: "true"
          # A lone member still waits out an election before it serves.
          heartbeat-interval: "10"
          election-timeout: "100"
    apiServer:
      extraArgs:
        # Fairness would queue the controllers behind one another.
        enable-priority-and-fairness: "false"
    controllerManager:
      extraArgs:
        leader-elect: "false"
        kube-api-qps: "1000"
        kube-api-burst: "2000"
    scheduler:
      extraArgs:
        leader-elect: "false"
        kube-api-qps: "1000"
        kube-api-burst: "2000"
  - |
    kind: KubeletConfiguration
    maxPods: 250
    kubeAPIQPS: 1000
    kubeAPIBurst: 2000
    eventRecordQPS: 1000
    eventBurst: 2000
    serializeImagePulls: false
    # How long a changed Secret takes to reach a mount; a minute by default.
    syncFrequency: 10s
  - |
    kind: KubeProxyConfiguration
    iptables:
      # Zero would be read as unset, which means a second.
      minSyncPeriod: 1ms
