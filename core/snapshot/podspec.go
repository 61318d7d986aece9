package snapshot

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// PodSpec is what a pod's spec says about ports and certificates.
type PodSpec struct {
	ServiceAccount string      `json:"serviceAccount"`
	HostNetwork    bool        `json:"hostNetwork,omitempty"`
	Containers     []Container `json:"containers"`
	// Mounts has one entry for each mounted Secret.
	Mounts []Mount `json:"mounts,omitempty"`
	// EmptyDir says that a volume ends with the pod.
	EmptyDir bool `json:"emptyDir,omitempty"`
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
	// Flag is the one that takes a variable's value, as in --port=$(NAME).
	Flag string `json:"-"`
}

// Check is a readiness, liveness or startup probe.
type Check struct {
	// Probe and Handler are field names, as in "readinessProbe" and "httpGet".
	Probe   string             `json:"probe"`
	Handler string             `json:"handler"`
	Port    intstr.IntOrString `json:"port"`
}
