package backend

import (
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/podspec"
)

// KubeletPort is where the kubelet listens on every node's address.
const KubeletPort = 10250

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
