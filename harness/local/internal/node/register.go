package node

import (
	"context"
	"runtime"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tenterhook/tenterhook/harness/local/internal/network"
)

// allocatable bounds a single pod. Requests do not add up: a pod here costs a
// few goroutines, whatever it asks for.
func allocatable() corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:              resource.MustParse("64"),
		corev1.ResourceMemory:           resource.MustParse("256Gi"),
		corev1.ResourceEphemeralStorage: resource.MustParse("1Ti"),
		corev1.ResourcePods:             resource.MustParse("65534"),
	}
}

// register creates the Node. It needs no heartbeat to stay Ready, since no
// controller runs that would look for one.
func (n *Node) register(ctx context.Context) error {
	now := metav1.Now()
	_, err := n.client.CoreV1().Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: network.NodeName, Labels: map[string]string{
			corev1.LabelHostname:                    network.NodeName,
			corev1.LabelOSStable:                    "linux",
			corev1.LabelArchStable:                  runtime.GOARCH,
			"beta.kubernetes.io/os":                 "linux",
			"beta.kubernetes.io/arch":               runtime.GOARCH,
			"node-role.kubernetes.io/control-plane": "",
		}},
		Spec: corev1.NodeSpec{PodCIDR: network.PodCIDR, PodCIDRs: []string{network.PodCIDR}},
		Status: corev1.NodeStatus{
			Capacity:    allocatable(),
			Allocatable: allocatable(),
			Conditions: []corev1.NodeCondition{{
				Type: corev1.NodeReady, Status: corev1.ConditionTrue,
				Reason: "KubeletReady", Message: "kubelet is posting ready status",
				LastHeartbeatTime: now, LastTransitionTime: now,
			}},
			Addresses: []corev1.NodeAddress{
				{Type: corev1.NodeInternalIP, Address: network.NodeIP},
				{Type: corev1.NodeHostName, Address: network.NodeName},
			},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: kubeletPort}},
			NodeInfo: corev1.NodeSystemInfo{
				KubeletVersion:          "v" + n.Version,
				ContainerRuntimeVersion: runtimeScheme + "in-process",
				OSImage:                 "tenterhook",
				OperatingSystem:         "linux",
				Architecture:            runtime.GOARCH,
			},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	// `kubectl describe node` looks for this. Its namespace may be a moment away.
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: network.NodeName},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new(network.NodeName), RenewTime: new(metav1.NowMicro())},
	}
	return wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		_, err := n.client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Create(ctx, lease, metav1.CreateOptions{})
		if apierrors.IsNotFound(err) {
			return false, nil
		}
		return true, err
	})
}
