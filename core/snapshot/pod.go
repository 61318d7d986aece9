package snapshot

import (
	"time"
)

// Pod is a pod, with what it said and what it answered.
type Pod struct {
	Meta `json:"metadata"`
	// Workload is the pod's controller, as in "Deployment/webhook".
	Workload string    `json:"workload,omitempty"`
	Spec     PodSpec   `json:"spec"`
	Created  time.Time `json:"created"`
	Node     string    `json:"node,omitempty"`
	// NodeAddress says that the pod has its node's address, and so its ports.
	NodeAddress bool      `json:"nodeAddress,omitempty"`
	Ready       bool      `json:"ready,omitempty"`
	ReadySince  time.Time `json:"readySince,omitzero"`
	// Leaving marks a pod that is terminating or has finished.
	Leaving bool `json:"leaving,omitempty"`
	// Unschedulable is the scheduler's reason for not placing the pod.
	Unschedulable string            `json:"unschedulable,omitempty"`
	Statuses      []ContainerStatus `json:"statuses,omitempty"`
	// Events may be old.
	Events     []Event     `json:"notices,omitempty"`
	Handshakes []Handshake `json:"handshakes,omitempty"`
}

// ContainerStatus is the state of one container.
type ContainerStatus struct {
	Name    string `json:"name"`
	ImageID string `json:"imageID,omitempty"`
	Running bool   `json:"running,omitempty"`
	// Reason is why it is not running, as in "CrashLoopBackOff".
	Reason   string `json:"reason,omitempty"`
	Restarts int32  `json:"restarts,omitempty"`
	// ExitCode and Exited are those of its last run, if one has ended.
	ExitCode *int32    `json:"exitCode,omitempty"`
	Exited   time.Time `json:"exited,omitzero"`
}
