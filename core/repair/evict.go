package repair

import (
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
		if before, err = a.pods(ctx, object.Namespace, ""); err != nil {
			return "", err
		}
		i := slices.IndexFunc(before, func(pod corev1.Pod) bool {
			return pod.Name == object.Name && (object.UID == "" || pod.UID == object.UID)
		})
		if i < 0 {
			return "", nil // Its workload has replaced it already.
		}
		evicted, object.UID = &before[i], before[i].UID
		refused = a.insist(ctx, object, j.ours, func() (bool, error) { return a.sendEviction(ctx, object) })
		if errors.Is(refused, errBudget) {
			return "a disruption budget to allow the eviction of " + object.String(), nil
		}
		return "", refused
	})
	if errors.Is(err, errWaited) {
		return fmt.Errorf("waited %s in vain: %w", timeout, refused)
	}
	if err != nil || evicted == nil {
		return err
	}
	if j.Writes++; !isReady(evicted) {
		return nil
	}
	return a.awaitSuccessor(ctx, evicted, before, timeout)
}

// awaitSuccessor waits until a pod's workload has a ready pod that it did not have before.
func (a *applier) awaitSuccessor(ctx context.Context, evicted *corev1.Pod, before []corev1.Pod, timeout time.Duration) error {
	return a.await(ctx, timeout, func() (string, error) {
		pods, err := a.pods(ctx, evicted.Namespace, "")
		for _, pod := range pods {
			served := slices.ContainsFunc(before, func(old corev1.Pod) bool { return old.UID == pod.UID && isReady(&old) })
			if workloadOf(&pod) == workloadOf(evicted) && !served && serves(&pod) {
				return "", nil
			}
		}
		return fmt.Sprintf("the successor of Pod %s/%s to be ready", evicted.Namespace, evicted.Name), err
	})
}

// rehearseEviction makes an eviction as a dry run.
func (a *applier) rehearseEviction(ctx context.Context, pod plan.Object) error {
	return a.insist(ctx, pod, nil, func() (bool, error) { return a.sendEviction(ctx, pod, metav1.DryRunAll) })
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
