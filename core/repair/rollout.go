package repair

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/rollout"
)

// rolled reports whether there is nothing more of a workload's rollout to wait for.
func rolled(w *rollout.Workload) bool {
	if w.Kind == "ReplicaSet" {
		return refusedBy(w) == "" // It is only woken, to create its pods.
	}
	return w.Held() || w.Complete()
}

// refusedBy names the failing webhook that keeps new pods from being made.
func refusedBy(w *rollout.Workload) string {
	if match, ok := symptom.Parse(w.Refusal()); ok && match.Symptom != symptom.Denied {
		return match.Hook
	}
	return ""
}

// workload returns nil for one that does not exist.
func (c cluster) workload(ctx context.Context, object plan.Object) (*rollout.Workload, error) {
	live, err := c.get(ctx, object)
	if live == nil {
		return nil, err
	}
	return rollout.Of(live)
}

// replacement is the state of the pods that a repair replaces.
type replacement struct {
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

// replacement looks at the workloads that were patched and the pods that were evicted.
func (c cluster) replacement(ctx context.Context, objects []plan.Object) (r replacement, err error) {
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
		if !rolled(w) {
			// A failing hook may be repaired, and the refusal then outlasts it by a back-off.
			stuck := w.Refusal() != "" && refusedBy(w) == ""
			return replacement{awaited: object.String() + " to roll out", starting: true, why: w.Refusal(), stuck: stuck, refusedBy: refusedBy(w)}, nil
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
		r, err := a.replacement(ctx, objects)
		return r.awaited, err
	})
}
