package controlplane

import (
	"fmt"
	"strings"

	"github.com/tenterhook/tenterhook/harness/local/internal/network"
)

// EgressSocket is the socket in the cluster's directory to which the API server
// hands every outgoing connection.
const EgressSocket = "egress.sock"

const egressFile = "egress.yaml"

// Without the controlplane selector, hooks given by URL would use the machine's
// own DNS and network.
const egressConfig = `apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
- name: cluster
  connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: ` + EgressSocket + `}}}
- name: controlplane
  connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: ` + EgressSocket + `}}}
`

// apiServerFlags names files relative to the cluster's directory, which keeps
// socket paths short.
func (c *ControlPlane) apiServerFlags(port string) (map[string]string, error) {
	flags := map[string]string{
		"bind-address":                loopback,
		"secure-port":                 port,
		"advertise-address":           network.NodeIP,
		"endpoint-reconciler-type":    "none",
		"etcd-servers":                "unix://" + etcdSocket,
		"egress-selector-config-file": egressFile,
		"service-cluster-ip-range":    network.ServiceCIDR,

		"tls-cert-file":        "apiserver.crt",
		"tls-private-key-file": "apiserver.key",
		"client-ca-file":       "ca.crt",
		"authorization-mode":   "Node,RBAC",
		"allow-privileged":     "true",

		"service-account-issuer":           "https://kubernetes.default.svc.cluster.local",
		"service-account-key-file":         "sa.crt",
		"service-account-signing-key-file": "sa.key",

		"kubelet-client-certificate":      "apiserver-kubelet-client.crt",
		"kubelet-client-key":              "apiserver-kubelet-client.key",
		"kubelet-preferred-address-types": "InternalIP",

		"proxy-client-cert-file":             frontProxyClient + ".crt",
		"proxy-client-key-file":              frontProxyClient + ".key",
		"requestheader-allowed-names":        frontProxyClient,
		"requestheader-client-ca-file":       "front-proxy-ca.crt",
		"requestheader-extra-headers-prefix": "X-Remote-Extra-",
		"requestheader-group-headers":        "X-Remote-Group",
		"requestheader-username-headers":     "X-Remote-User",

		// No controller runs that would remove the taint and finalizers these add.
		"disable-admission-plugins": "TaintNodesByCondition,StorageObjectInUseProtection",
		// Scenarios that run side by side must not queue behind each other's hung hooks.
		"enable-priority-and-fairness":   "false",
		"max-requests-inflight":          "0",
		"max-mutating-requests-inflight": "0",
	}
	for name, value := range c.APIServerFlags {
		switch name {
		case "bind-address", "secure-port", "etcd-servers", "egress-selector-config-file":
			return nil, fmt.Errorf("the local back end sets kube-apiserver's --%s itself, to keep the cluster to this process; leave it out", name)
		case "disable-admission-plugins":
			value = strings.TrimSuffix(flags[name]+","+value, ",")
		}
		flags[name] = value
	}
	return flags, nil
}

const controllerManagerKubeconfig = "controller-manager.conf"

func controllerManagerFlags() map[string]string {
	return map[string]string{
		"kubeconfig":                       controllerManagerKubeconfig,
		"secure-port":                      "0",
		"leader-elect":                     "false",
		"root-ca-file":                     "ca.crt",
		"service-account-private-key-file": "sa.key",
		"kube-api-qps":                     "1000",
		"kube-api-burst":                   "2000",
		// Pods here change faster than the controller's cache of its own writes, and
		// a sync that finds that cache stale backs off for a second or more.
		"endpointslice-updates-batch-period": "40ms",
		// Hooks see which controller is asking, and match conditions depend on it.
		"use-service-account-credentials": "true",
		"controllers": strings.Join([]string{
			"clusterrole-aggregation-controller",
			"cronjob-controller",
			"daemonset-controller",
			"deployment-controller",
			"disruption-controller",
			"endpoints-controller",
			"endpointslice-controller",
			"endpointslice-mirroring-controller",
			"garbage-collector-controller",
			"job-controller",
			"namespace-controller",
			"replicaset-controller",
			"replicationcontroller-controller",
			"root-ca-certificate-publisher-controller",
			"serviceaccount-controller",
			"serviceaccount-token-controller",
			"statefulset-controller",
			"ttl-after-finished-controller",
		}, ","),
	}
}
