package repair

import (
	"context"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/symptom"
)

// workload is what the kinds of the apps group say of a rollout.
type workload struct {
	Kind     string            `json:"kind"`
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Replicas       int64                 `json:"replicas"`
		Selector       *metav1.LabelSelector `json:"selector"`
		Paused         bool                  `json:"paused"`
		UpdateStrategy struct {
			Type          string `json:"type"`
			RollingUpdate struct {
				Partition int64 `json:"partition"`
			} `json:"rollingUpdate"`
		} `json:"updateStrategy"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration     int64              `json:"observedGeneration"`
		Replicas               int64              `json:"replicas"`
		UpdatedReplicas        int64              `json:"updatedReplicas"`
		ReadyReplicas          int64              `json:"readyReplicas"`
		DesiredNumberScheduled int64              `json:"desiredNumberScheduled"`
		UpdatedNumberScheduled int64              `json:"updatedNumberScheduled"`
		NumberReady            int64              `json:"numberReady"`
		Conditions             []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

func (w *workload) rolled() bool {
	spec, status := w.Spec, w.Status
	if spec.Paused || spec.UpdateStrategy.Type == "OnDelete" {
		return true // It will not roll, so there is nothing to wait for.
	}
	if w.Kind == "ReplicaSet" {
		return w.refusedBy() == "" // It is only woken, to create its pods.
	}
	// The counts of the other kinds are all zero.
	return status.ObservedGeneration >= w.Metadata.Generation &&
		status.Replicas == spec.Replicas && status.ReadyReplicas == spec.Replicas &&
		status.UpdatedReplicas >= spec.Replicas-spec.UpdateStrategy.RollingUpdate.Partition &&
		status.UpdatedNumberScheduled == status.DesiredNumberScheduled && status.NumberReady == status.DesiredNumberScheduled
}

// refusedBy names the failing webhook that keeps new pods from being made.
func (w *workload) refusedBy() string {
	for _, condition := range w.Status.Conditions {
		if condition.Type != "ReplicaFailure" || condition.Status != metav1.ConditionTrue {
			continue
		}
		if match, ok := symptom.Parse(condition.Message); ok && match.Symptom != symptom.Denied {
			return match.Hook
		}
	}
	return ""
}

// rollout is the state of the pods that a repair replaces.
type rollout struct {
	// awaited is what has yet to happen, and empty when all is done.
	awaited string
	// refusedBy is the webhook that refuses the new pods.
	refusedBy string
}

// rollout looks at the workloads that were patched and the pods that were deleted.
func (c cluster) rollout(ctx context.Context, objects []plan.Object) (rollout, error) {
	for _, object := range objects {
		live, err := c.get(ctx, object)
		if err != nil {
			return rollout{}, err
		}
		if !isWorkload(object) {
			if live.meta().GetDeletionTimestamp() != nil {
				return rollout{awaited: object.String() + " to stop"}, nil
			}
			continue
		}
		if live == nil {
			continue
		}
		var w workload
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(live, &w); err != nil {
			return rollout{}, fmt.Errorf("read %s: %w", object, err)
		}
		if !w.rolled() {
			return rollout{awaited: object.String() + " to roll out", refusedBy: w.refusedBy()}, nil
		}
		if stopping, err := c.stopping(ctx, &w); err != nil || stopping {
			return rollout{awaited: "the old pods of " + object.String() + " to stop"}, err
		}
	}
	return rollout{}, nil
}

// awaitRollout waits until the pods of objects have been replaced.
func (a *applier) awaitRollout(ctx context.Context, objects []plan.Object, timeout time.Duration) error {
	for start, backoff := time.Now(), polls; ; {
		r, err := a.rollout(ctx, objects)
		if err != nil || r.awaited == "" {
			return err
		}
		if time.Since(start) >= timeout {
			return fmt.Errorf("waited %s for %s, and putting the caBundle back now may break the hook", timeout, r.awaited)
		}
		a.progress("waiting for " + r.awaited)
		if err := pause(ctx, backoff.Step()); err != nil {
			return err
		}
	}
}

// stopping reports whether an old pod is still there. A workload's status does
// not count it, yet it goes on answering on kept-alive connections.
func (c cluster) stopping(ctx context.Context, w *workload) (bool, error) {
	pods, err := c.at(plan.Object{APIVersion: "v1", Kind: "Pod", Namespace: w.Metadata.Namespace}).
		List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(w.Spec.Selector), FieldSelector: "status.phase=Running"})
	if err != nil {
		return false, fmt.Errorf("list the pods of %s/%s: %w", w.Metadata.Namespace, w.Metadata.Name, err)
	}
	for _, pod := range pods.Items {
		owner := metav1.GetControllerOf(&pod)
		if pod.GetDeletionTimestamp() != nil && owner != nil && strings.HasPrefix(owner.Name, w.Metadata.Name) {
			return true, nil
		}
	}
	return false, nil
}
