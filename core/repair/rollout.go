package repair

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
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

// rollout looks at the workloads that were patched and the pods that were evicted.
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

// errWaited is a wait whose time ran out.
var errWaited = errors.New("in vain")

// await looks until nothing is awaited any more.
func (a *applier) await(ctx context.Context, timeout time.Duration, look func() (awaited string, err error)) error {
	var announced string
	for start, backoff := time.Now(), polls; ; {
		awaited, err := look()
		if err != nil || awaited == "" {
			return err
		}
		if time.Since(start) >= timeout {
			return fmt.Errorf("waited %s %w for %s", timeout, errWaited, awaited)
		}
		if awaited != announced {
			announced = awaited
			a.progress("waiting for " + awaited)
		}
		if err := pause(ctx, backoff.Step()); err != nil {
			return err
		}
	}
}

// awaitRollout waits until the pods of objects have been replaced.
func (a *applier) awaitRollout(ctx context.Context, objects []plan.Object, timeout time.Duration) error {
	return a.await(ctx, timeout, func() (string, error) {
		r, err := a.rollout(ctx, objects)
		return r.awaited, err
	})
}

// stopping reports whether an old pod is still there. A workload's status does
// not count it, yet it goes on answering on kept-alive connections.
func (c cluster) stopping(ctx context.Context, w *workload) (bool, error) {
	pods, err := c.pods(ctx, w.Metadata.Namespace, metav1.FormatLabelSelector(w.Spec.Selector))
	return slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp != nil && pod.Status.Phase == corev1.PodRunning && workloadOf(&pod).Name == w.Metadata.Name
	}), err
}
