package collect

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/prose"
)

func podOf(pod *corev1.Pod, source *snapshot.Source) *snapshot.Pod {
	status := &pod.Status
	kept := &snapshot.Pod{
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
