package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/internal/rollout"
)

// errBudget is an eviction that has to wait.
var errBudget = errors.New("a disruption budget does not allow it")

// evict removes a pod, and if it was ready, waits until another has taken its
// place. Nothing brings a pod back, so an eviction is not on record.
func (a *applier) evict(ctx context.Context, j *job, object plan.Object, timeout time.Duration) error {
	var before []corev1.Pod
	var evicted *corev1.Pod
	var refused error
	err := a.await(ctx, timeout, func() (awaited string, err error) {
		if evicted, err = a.pod(ctx, object); err != nil || evicted.UID == "" {
			return "", err
		}
		if object.UID = evicted.UID; workloadOf(evicted).Name == "" {
			return "", fmt.Errorf("refusing to evict %s: nothing would replace it", object)
		}
		if before, err = a.podsOf(ctx, workloadOf(evicted)); err != nil {
			return "", err
		}
		refused = a.retryWrite(ctx, object, j.ours, func() (bool, error) { return a.sendEviction(ctx, object) })
		if errors.Is(refused, errBudget) {
			return "a disruption budget to allow the eviction of " + object.String(), nil
		}
		return "", refused
	})
	if err != nil && errors.Is(refused, errBudget) {
		return fmt.Errorf("waited in vain: %w", refused)
	}
	if err != nil || evicted.UID == "" {
		return err
	}
	if j.Writes++; !rollout.Ready(evicted) {
		return nil
	}
	return a.awaitSuccessor(ctx, evicted, before, timeout)
}

// awaitSuccessor waits until a pod's workload has a ready pod that it did not have before.
func (a *applier) awaitSuccessor(ctx context.Context, evicted *corev1.Pod, before []corev1.Pod, timeout time.Duration) error {
	var r replacement
	unstuck := time.Now()
	err := a.await(ctx, timeout, func() (string, error) {
		pods, err := a.podsOf(ctx, workloadOf(evicted))
		if err != nil || slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
			return rollout.Ready(&pod) && pod.DeletionTimestamp == nil &&
				!slices.ContainsFunc(before, func(old corev1.Pod) bool { return old.UID == pod.UID && rollout.Ready(&old) })
		}) {
			return "", err
		}
		r = replacement{}
		if r.add(workloadOf(evicted), pods, before); !r.stuck {
			unstuck = time.Now()
		} else if time.Since(unstuck) >= propagation {
			return "", errWaited
		}
		return fmt.Sprintf("the successor of Pod %s/%s to be ready", evicted.Namespace, evicted.Name), nil
	})
	if errors.Is(err, errWaited) {
		return fmt.Errorf("%w: %s", errNoStart, cmp.Or(r.why, err.Error()))
	}
	return err
}

// dryRunEviction makes an eviction as a dry run.
func (a *applier) dryRunEviction(ctx context.Context, pod plan.Object) error {
	return a.retryWrite(ctx, pod, nil, func() (bool, error) { return a.sendEviction(ctx, pod, metav1.DryRunAll) })
}

// sendEviction takes a pod that is gone, or has been replaced, for evicted. It
// reports whether its error is worth another try at once.
func (c cluster) sendEviction(ctx context.Context, pod plan.Object, dryRun ...string) (again bool, err error) {
	eviction := manifest{"apiVersion": policyv1.SchemeGroupVersion.String(), "kind": "Eviction"}
	eviction.meta().SetNamespace(pod.Namespace)
	eviction.meta().SetName(pod.Name)
	if pod.UID != "" {
		eviction["deleteOptions"] = map[string]any{"preconditions": map[string]any{"uid": string(pod.UID)}}
	}
	_, err = c.at(pod).Create(ctx, eviction.meta(), metav1.CreateOptions{DryRun: dryRun}, "eviction")
	if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
		return false, fmt.Errorf("evict %s: %w: %s", pod, errBudget, cause.Message)
	}
	if err == nil || apierrors.IsNotFound(err) || apierrors.IsConflict(err) && strings.Contains(err.Error(), "UID") || lacksDryRun(err) {
		return false, nil
	}
	return worthRetrying(err), refusal(err, pod, nil, nil)
}
