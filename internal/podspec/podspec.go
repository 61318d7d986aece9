// Package podspec reads the ports, images and Secrets out of a Snapshot's pod specs.
package podspec

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/lists"
)

// Target resolves a Service's targetPort. It is 0 for a name that no container declares.
func Target(s *snapshot.PodSpec, port intstr.IntOrString) int32 {
	if port.Type == intstr.Int {
		return port.IntVal
	}
	for _, container := range s.Containers {
		for _, declared := range container.Ports {
			if declared.Name == port.StrVal {
				return declared.ContainerPort
			}
		}
	}
	return 0
}

// ContainerPorts lists the TCP ports that a container declares, is given or is probed on.
func ContainerPorts(c *snapshot.Container) []int32 {
	var ports []int32
	for _, declared := range c.Ports {
		if declared.Protocol == corev1.ProtocolTCP {
			ports = append(ports, declared.ContainerPort)
		}
	}
	for _, listener := range c.Listeners {
		ports = append(ports, listener.Port)
	}
	for _, check := range c.Checks {
		if check.Port.Type == intstr.Int {
			ports = append(ports, check.Port.IntVal)
		}
	}
	return ports
}

// Ports lists every container's ports once, in rising order.
func Ports(s *snapshot.PodSpec) []int32 {
	var ports []int32
	for _, container := range s.Containers {
		ports = append(ports, ContainerPorts(&container)...)
	}
	return lists.Set(ports)
}

// PortNames lists what the pod's containers, flags and variables call a port.
func PortNames(s *snapshot.PodSpec, port int32) []string {
	var names []string
	for _, container := range s.Containers {
		for _, declared := range lists.Filter(container.Ports, func(p corev1.ContainerPort) bool { return p.ContainerPort == port }) {
			names = append(names, declared.Name)
		}
		for _, listener := range lists.Filter(container.Listeners, func(l snapshot.Listener) bool { return l.Port == port }) {
			names = append(names, listener.Name)
		}
	}
	return names
}

// HasPort reports whether a Service's targetPort is among the pod's [Ports].
func HasPort(s *snapshot.PodSpec, port intstr.IntOrString) bool {
	return slices.Contains(Ports(s), Target(s, port))
}

// Runs reports whether a container runs an image.
func Runs(s *snapshot.PodSpec, image string) bool {
	return slices.ContainsFunc(s.Containers, func(c snapshot.Container) bool { return c.Image == image })
}

// GatedByProbe reports whether the kubelet probes a port before it calls the pod ready.
func GatedByProbe(s *snapshot.PodSpec) bool {
	return slices.ContainsFunc(s.Containers, func(c snapshot.Container) bool {
		return slices.ContainsFunc(c.Checks, func(check snapshot.Check) bool { return check.Probe != "livenessProbe" })
	})
}

// MountOf returns the mount of a Secret, or nil.
func MountOf(s *snapshot.PodSpec, secret string) *snapshot.Mount {
	return lists.Find(s.Mounts, func(m snapshot.Mount) bool { return m.Secret == secret })
}

// UsesSecret reports whether the pod mounts or names a Secret.
func UsesSecret(s *snapshot.PodSpec, secret string) bool {
	return MountOf(s, secret) != nil || slices.Contains(s.Mentions, secret)
}
