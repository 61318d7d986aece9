package rollout

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Owner names what replaces a pod, or is empty. The pods of a Deployment have that,
// whichever ReplicaSet they are in.
func Owner(pod *corev1.Pod) metav1.OwnerReference {
	owner := metav1.GetControllerOf(pod)
	if owner == nil {
		return metav1.OwnerReference{}
	}
	if name, ok := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); ok {
		return metav1.OwnerReference{APIVersion: owner.APIVersion, Kind: "Deployment", Name: name}
	}
	return *owner
}

// Ready reports whether a pod has the condition of that name.
func Ready(pod *corev1.Pod) bool { return condition(pod, corev1.PodReady, corev1.ConditionTrue) != nil }

// Unschedulable reports whether the scheduler has found no node for a pod.
func Unschedulable(pod *corev1.Pod) bool {
	return condition(pod, corev1.PodScheduled, corev1.ConditionFalse) != nil
}

func condition(pod *corev1.Pod, kind corev1.PodConditionType, status corev1.ConditionStatus) *corev1.PodCondition {
	for i, c := range pod.Status.Conditions {
		if c.Type == kind && c.Status == status {
			return &pod.Status.Conditions[i]
		}
	}
	return nil
}

// starting are the only reasons for which a container waits with nothing amiss.
var starting = []string{"", "ContainerCreating", "PodInitializing"}

// Obstacle says why a pod is not ready, and whether waiting is unlikely to help. It may
// for one that has no node, since an old pod may stop or an autoscaler add one.
func Obstacle(pod *corev1.Pod) (why string, stuck bool) {
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		switch waiting := c.State.Waiting; {
		// Some programs restart once, to load the certificate that they have made.
		case !c.Ready && c.LastTerminationState.Terminated != nil && (c.State.Running == nil || c.RestartCount > 1):
			return fmt.Sprintf("container %s keeps exiting, with status %d", c.Name, c.LastTerminationState.Terminated.ExitCode), true
		case waiting != nil && !slices.Contains(starting, waiting.Reason):
			return strings.TrimSuffix(waiting.Reason+": "+waiting.Message, ": "), true
		}
	}
	if c := condition(pod, corev1.PodScheduled, corev1.ConditionFalse); c != nil {
		return c.Reason + ": " + c.Message, false
	}
	return "", false
}
