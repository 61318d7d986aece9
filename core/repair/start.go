package repair

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenterhook/tenterhook/core/plan"
)

// errNoStart ends a repair that has to be taken back.
var errNoStart = errors.New("the new pods cannot start")

// oldPods holds, for each workload whose pods a plan replaces, those that it had before.
// They may well be crashing, and that says nothing about the plan.
type oldPods map[plan.Object][]corev1.Pod

func (c cluster) oldPods(ctx context.Context, changes []plan.Change) (oldPods, error) {
	old := oldPods{}
	for _, change := range changes {
		workload := bare(change.Object)
		if change.Action == plan.Evict {
			pod, err := c.pod(ctx, change.Object)
			if err != nil {
				return nil, err
			}
			workload = workloadOf(pod)
		}
		if _, seen := old[workload]; seen || !isWorkload(workload) {
			continue
		}
		pods, err := c.podsOf(ctx, workload)
		if err != nil {
			return nil, err
		}
		old[workload] = pods
	}
	return old, nil
}

// addNewPods adds to a rollout what keeps the new pods from being ready.
func (c cluster) addNewPods(ctx context.Context, r *rollout, old oldPods) error {
	for workload, before := range old {
		pods, err := c.podsOf(ctx, workload)
		if err != nil {
			return err
		}
		r.add(workload, pods, before)
	}
	return nil
}

func (r *rollout) add(workload plan.Object, pods, before []corev1.Pod) {
	for _, pod := range pods {
		old := slices.ContainsFunc(before, func(old corev1.Pod) bool { return old.UID == pod.UID })
		if old || isReady(&pod) || pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed {
			continue
		}
		if !r.starting {
			r.awaited, r.starting = "the new pods of "+workload.String()+" to be ready", true
		}
		if why, stuck := obstacle(&pod); why != "" && !r.stuck {
			r.why, r.stuck = why, stuck
		}
	}
}

// onItsWay are the only reasons for which a container waits with nothing amiss.
var onItsWay = []string{"", "ContainerCreating", "PodInitializing"}

// obstacle says why a pod is not ready, and whether waiting is unlikely to help. It may
// for one that has no node, since an old pod may stop or an autoscaler add one.
func obstacle(pod *corev1.Pod) (why string, stuck bool) {
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting := c.State.Waiting
		switch {
		case !c.Ready && c.LastTerminationState.Terminated != nil && (c.State.Running == nil || c.RestartCount > 1):
			return fmt.Sprintf("pod %s: container %s keeps exiting, with status %d", pod.Name, c.Name, c.LastTerminationState.Terminated.ExitCode), true
		case waiting != nil && !slices.Contains(onItsWay, waiting.Reason):
			return strings.TrimSuffix(fmt.Sprintf("pod %s: %s: %s", pod.Name, waiting.Reason, waiting.Message), ": "), true
		}
	}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			return fmt.Sprintf("pod %s: %s: %s", pod.Name, c.Reason, c.Message), false
		}
	}
	return "", false
}
