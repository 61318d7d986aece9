package snapshot

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenterhook/tenterhook/internal/lists"
)

// PodSpec is what a pod's spec says about ports and certificates.
type PodSpec struct {
	ServiceAccount string      `json:"serviceAccount"`
	HostNetwork    bool        `json:"hostNetwork,omitempty"`
	Containers     []Container `json:"containers"`
	// Mounts has one entry for each mounted Secret.
	Mounts []Mount `json:"mounts,omitempty"`
	// NetAdmin says that a container may rewrite the pod's routing.
	NetAdmin bool `json:"netAdmin,omitempty"`
	// Mentions lists the Secrets of the Snapshot that arguments or variables name.
	Mentions []string `json:"mentions,omitempty"`

	// Words are the values that Mentions is chosen from. A finished Snapshot has none.
	Words []string `json:"-"`
}

// Container is a container that runs for the pod's whole life.
type Container struct {
	Name  string                 `json:"name"`
	Image string                 `json:"image"`
	Ports []corev1.ContainerPort `json:"ports,omitempty"`
	// Listeners are the arguments and variables that hold a port.
	Listeners []Listener `json:"listeners,omitempty"`
	// Checks are the kubelet's probes.
	Checks []Check `json:"checks,omitempty"`
	// Init marks a sidecar that is declared among the init containers.
	Init bool `json:"init,omitempty"`
}

// Listener is an argument or variable that holds a port.
type Listener struct {
	// Field is "command", "args" or "env", and Index the place in it.
	Field string `json:"field"`
	Index int    `json:"index"`
	// Name is the flag's or the variable's.
	Name string `json:"name"`
	// Text is the whole argument or value, which ends in the port.
	Text string `json:"text"`
	Port int32  `json:"port"`
}

// Check is a readiness, liveness or startup probe.
type Check struct {
	// Probe and Handler are field names, as in "readinessProbe" and "httpGet".
	Probe   string             `json:"probe"`
	Handler string             `json:"handler"`
	Port    intstr.IntOrString `json:"port"`
}

// Target resolves a Service's targetPort. It is 0 for a name that no container
// declares.
func (s *PodSpec) Target(port intstr.IntOrString) int32 {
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

// AllPorts lists the TCP ports that the container declares, is given or is checked on.
func (c *Container) AllPorts() []int32 {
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
func (s *PodSpec) Ports() []int32 {
	var ports []int32
	for _, container := range s.Containers {
		ports = append(ports, container.AllPorts()...)
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// PortNames lists what the pod's containers, flags and variables call a port.
func (s *PodSpec) PortNames(port int32) []string {
	var names []string
	for _, container := range s.Containers {
		for _, declared := range lists.Filter(container.Ports, func(p corev1.ContainerPort) bool { return p.ContainerPort == port }) {
			names = append(names, declared.Name)
		}
		for _, listener := range lists.Filter(container.Listeners, func(l Listener) bool { return l.Port == port }) {
			names = append(names, listener.Name)
		}
	}
	return names
}

// Has reports whether a Service's targetPort is among the pod's Ports.
func (s *PodSpec) Has(port intstr.IntOrString) bool {
	return slices.Contains(s.Ports(), s.Target(port))
}

// Runs reports whether a container runs an image.
func (s *PodSpec) Runs(image string) bool {
	return slices.ContainsFunc(s.Containers, func(c Container) bool { return c.Image == image })
}

// Uses reports whether the pod mounts or names a Secret.
func (s *PodSpec) Uses(secret string) bool {
	return s.Mount(secret) != nil || slices.Contains(s.Mentions, secret)
}

// Gated reports whether the kubelet probes a port before it calls the pod ready.
func (s *PodSpec) Gated() bool {
	return slices.ContainsFunc(s.Containers, func(c Container) bool {
		return slices.ContainsFunc(c.Checks, func(check Check) bool { return check.Probe != "livenessProbe" })
	})
}

// Mount returns the mount of a Secret, or nil.
func (s *PodSpec) Mount(secret string) *Mount {
	if i := slices.IndexFunc(s.Mounts, func(m Mount) bool { return m.Secret == secret }); i >= 0 {
		return &s.Mounts[i]
	}
	return nil
}
