# kind insists on creating something. The network itself needs no pod.
apiVersion: v1
kind: ConfigMap
metadata:
  name: pod-network
  namespace: kube-system
data:
  configuration: /etc/cni/net.d/10-ptp.conflist
