package collect

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/prose"
	"github.com/tenterhook/tenterhook/internal/rollout"
)

func podOf(pod *corev1.Pod) *snapshot.Pod {
	status := &pod.Status
	kept := &snapshot.Pod{
		Meta:        metaOf(pod, nil),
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
			kept.Unschedulable = prose.Clip(condition.Reason + ": " + condition.Message)
		}
	}
	for i, container := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
		state := container.State
		if i < len(status.InitContainerStatuses) && state.Terminated != nil && state.Terminated.ExitCode == 0 {
			continue
		}
		one := snapshot.ContainerStatus{Name: container.Name, ImageID: container.ImageID, Running: state.Running != nil, Restarts: container.RestartCount}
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
	if owner := rollout.Owner(pod); owner.Name != "" {
		return owner.Kind + "/" + owner.Name
	}
	return ""
}

func leaving(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
