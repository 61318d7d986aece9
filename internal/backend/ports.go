package backend

import (
	"cmp"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/podspec"
)

// KubeletPort is where the kubelet listens on every node's address.
const KubeletPort = 10250

// firstFreePort follows the ports that Kubernetes' own components take.
const firstFreePort = 10261

// FreePort is one that no pod takes on the nodes, and that is given to no other workload
// which is on the kubelet's port.
func (b *Backend) FreePort(w *snapshot.Workload) int32 {
	ports := b.index.freePorts()
	if w == nil {
		return ports[""]
	}
	return cmp.Or(ports[w.Namespace+"/"+w.Key()], ports[""])
}

// freePorts deals ports to the workloads on the kubelet's, by NAMESPACE/KIND/NAME. The
// first is under "" too.
func freePorts(snap *snapshot.Snapshot) map[string]int32 {
	taken, clashing := sets.New(snap.NodePorts...), sets.New[string]()
	for _, namespace := range snap.Namespaces {
		for _, pod := range lists.Filter(namespace.Pods, func(p *snapshot.Pod) bool { return p.NodeAddress }) {
			ports := podspec.Ports(&pod.Spec)
			if taken.Insert(ports...); slices.Contains(ports, KubeletPort) && WorkloadOf(namespace, pod) != nil {
				clashing.Insert(namespace.Name + "/" + pod.Workload)
			}
		}
	}
	next := func(port int32) int32 {
		for taken.Has(port) {
			port++
		}
		return port
	}
	port := next(firstFreePort)
	dealt := map[string]int32{"": port}
	for _, workload := range sets.List(clashing) {
		dealt[workload], port = port, next(port+1)
	}
	return dealt
}

// WebhookName matches the name of a port, Service or Secret that is for a webhook.
var WebhookName = regexp.MustCompile(`(?i)webhook|admission|conver(t|sion)`)

// SidePort matches the names of the ports that a program has for its own upkeep.
var SidePort = regexp.MustCompile(`(?i)metric|prom|health|probe|read(y|iness)|live|prof`)

// Serves reports whether a pod may answer on a port of a Service that selects it.
func (f *Facts) Serves(pod *snapshot.Pod, port corev1.ServicePort) bool {
	target := podspec.Target(&pod.Spec, port.TargetPort)
	if target == 0 || pod.NodeAddress && target == KubeletPort {
		return false
	}
	if handshake := HandshakeAt(pod, target, f.Host); handshake != nil && port.Protocol == corev1.ProtocolTCP {
		return handshake.Outcome != snapshot.Closed
	}
	return podspec.HasPort(&pod.Spec, port.TargetPort) || slices.ContainsFunc(pod.Spec.Containers, func(c snapshot.Container) bool {
		return slices.ContainsFunc(c.Ports, func(p corev1.ContainerPort) bool { return p.ContainerPort == target })
	})
}

// Misrouted reports whether a port of a Service leads to a pod's health or metrics
// port, though it is not named for that.
func (f *Facts) Misrouted(pod *snapshot.Pod, port corev1.ServicePort) bool {
	target := podspec.Target(&pod.Spec, port.TargetPort)
	return !SidePort.MatchString(port.Name) && slices.ContainsFunc(podspec.PortNames(&pod.Spec, target), SidePort.MatchString)
}
