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

// refusal is why new pods cannot be made, if they cannot.
func (w *workload) refusal() string {
	for _, condition := range w.Status.Conditions {
		if condition.Type == "ReplicaFailure" && condition.Status == metav1.ConditionTrue {
			return condition.Message
		}
	}
	return ""
}

// refusedBy names the failing webhook that keeps new pods from being made.
func (w *workload) refusedBy() string {
	if match, ok := symptom.Parse(w.refusal()); ok && match.Symptom != symptom.Denied {
		return match.Hook
	}
	return ""
}

// workload returns nil for one that does not exist.
func (c cluster) workload(ctx context.Context, object plan.Object) (*workload, error) {
	live, err := c.get(ctx, object)
	if live == nil {
		return nil, err
	}
	var w workload
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(live, &w); err != nil {
		return nil, fmt.Errorf("read %s: %w", object, err)
	}
	return &w, nil
}

// rollout is the state of the pods that a repair replaces.
type rollout struct {
	// awaited is what has yet to happen, and empty when all is done.
	awaited string
	// starting is set if that is more than the end of old pods.
	starting bool
	// why the new pods are not ready, if that is known.
	why string
	// stuck is set if waiting is unlikely to help.
	stuck bool
	// refusedBy is the webhook that refuses the new pods.
	refusedBy string
}

// rollout looks at the workloads that were patched and the pods that were evicted.
func (c cluster) rollout(ctx context.Context, objects []plan.Object) (r rollout, err error) {
	for _, object := range objects {
		if !isWorkload(object) {
			pod, err := c.pod(ctx, object)
			if err != nil {
				return r, err
			}
			if pod.DeletionTimestamp != nil {
				r.awaited = object.String() + " to stop"
			}
			continue
		}
		w, err := c.workload(ctx, object)
		if err != nil {
			return r, err
		}
		if w == nil {
			continue
		}
		if !w.rolled() {
			// A failing hook may be repaired, and the refusal then outlasts it by a back-off.
			stuck := w.refusal() != "" && w.refusedBy() == ""
			return rollout{awaited: object.String() + " to roll out", starting: true, why: w.refusal(), stuck: stuck, refusedBy: w.refusedBy()}, nil
		}
		// A workload's status does not count a pod that is stopping, yet that goes on
		// answering on kept-alive connections.
		pods, err := c.podsOf(ctx, object)
		if err != nil {
			return r, err
		}
		if slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
			return pod.DeletionTimestamp != nil && pod.Status.Phase == corev1.PodRunning
		}) {
			r.awaited = "the old pods of " + object.String() + " to stop"
		}
	}
	return r, nil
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
