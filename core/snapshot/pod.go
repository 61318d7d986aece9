package snapshot

import (
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	// Notices come from events and logs, and may be old.
	Notices    []Notice    `json:"notices,omitempty"`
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

// Running reports whether any container of the pod runs.
func (p *Pod) Running() bool {
	return slices.ContainsFunc(p.Statuses, func(s ContainerStatus) bool { return s.Running })
}

// Flapping reports whether a container of the pod has exited within the longest
// back-off of the kubelet.
func (p *Pod) Flapping(now time.Time) bool {
	return slices.ContainsFunc(p.Statuses, func(s ContainerStatus) bool { return now.Sub(s.Exited) < 6*time.Minute })
}

func podOf(pod *corev1.Pod, source *Source) *Pod {
	status := &pod.Status
	kept := &Pod{
		Meta:        metaOf(pod, source),
		Workload:    controllerOf(pod),
		Spec:        podSpecOf(&pod.Spec),
		Created:     pod.CreationTimestamp.UTC(),
		Node:        pod.Spec.NodeName,
		NodeAddress: pod.Spec.HostNetwork || status.PodIP != "" && status.PodIP == status.HostIP,
		Leaving:     leaving(pod),
	}
	for _, condition := range status.Conditions {
		switch {
		case condition.Type == corev1.PodReady:
			if kept.Ready = condition.Status == corev1.ConditionTrue; kept.Ready {
				kept.ReadySince = condition.LastTransitionTime.UTC()
			}
		case condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse:
			kept.Unschedulable = Clip(condition.Reason + ": " + condition.Message)
		}
	}
	for i, container := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
		state := container.State
		if i < len(status.InitContainerStatuses) && state.Terminated != nil && state.Terminated.ExitCode == 0 {
			continue
		}
		one := ContainerStatus{Name: container.Name, ImageID: container.ImageID, Running: state.Running != nil, Restarts: container.RestartCount}
		if last := container.LastTerminationState.Terminated; last != nil {
			one.ExitCode, one.Exited = &last.ExitCode, last.FinishedAt.UTC()
		}
		switch {
		case state.Waiting != nil:
			one.Reason = state.Waiting.Reason
		case state.Terminated != nil:
			one.Reason, one.ExitCode = state.Terminated.Reason, &state.Terminated.ExitCode
		}
		kept.Statuses = append(kept.Statuses, one)
	}
	return kept
}

func controllerOf(pod *corev1.Pod) string {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return ""
	}
	if deployment, ok := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); ok {
		return "Deployment/" + deployment
	}
	return owner.Kind + "/" + owner.Name
}

func leaving(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
