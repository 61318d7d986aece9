package repair

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/internal/rollout"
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

// addNewPods adds what keeps the new pods from being ready.
func (c cluster) addNewPods(ctx context.Context, r *replacement, old oldPods) error {
	for workload, before := range old {
		pods, err := c.podsOf(ctx, workload)
		if err != nil {
			return err
		}
		r.add(workload, pods, before)
	}
	return nil
}

func (r *replacement) add(workload plan.Object, pods, before []corev1.Pod) {
	for _, pod := range pods {
		old := slices.ContainsFunc(before, func(old corev1.Pod) bool { return old.UID == pod.UID })
		if old || rollout.Ready(&pod) || pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed {
			continue
		}
		if !r.starting {
			r.awaited, r.starting = "the new pods of "+workload.String()+" to be ready", true
		}
		if why, stuck := rollout.Obstacle(&pod); why != "" && !r.stuck {
			r.why, r.stuck = "pod "+pod.Name+": "+why, stuck
		}
	}
}
