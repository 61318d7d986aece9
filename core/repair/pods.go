package repair

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/tenterhook/tenterhook/core/internal/api"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/internal/rollout"
)

// pod returns an empty pod for one that is gone, or has been replaced.
func (c cluster) pod(ctx context.Context, object plan.Object) (*corev1.Pod, error) {
	var pod corev1.Pod
	live, err := c.get(ctx, object)
	if live == nil || object.UID != "" && object.UID != live.meta().GetUID() {
		return &pod, err
	}
	return &pod, runtime.DefaultUnstructuredConverter.FromUnstructured(live, &pod)
}

// podsOf lists the pods of a workload, which may be of any kind.
func (c cluster) podsOf(ctx context.Context, object plan.Object) ([]corev1.Pod, error) {
	var selector string
	if isWorkload(object) {
		w, err := c.workload(ctx, object)
		if w == nil {
			return nil, err
		}
		selector = metav1.FormatLabelSelector(w.Spec.Selector)
	}
	pods, err := c.pods(ctx, object.Namespace, selector)
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool {
		owner := metav1.GetControllerOf(&pod)
		return owner == nil || workloadOf(&pod) != bare(object) && (owner.Kind != object.Kind || owner.Name != object.Name)
	}), err
}

func (c cluster) pods(ctx context.Context, namespace, selector string) (pods []corev1.Pod, err error) {
	query := api.Core("pods", namespace)
	query.Labels = selector
	err = retry(ctx, func() error {
		pods = nil
		return c.client.List(ctx, query, func(object metav1.Object) { pods = append(pods, *object.(*corev1.Pod)) })
	})
	if err != nil {
		return nil, fmt.Errorf("list the pods of namespace %s: %w", namespace, err)
	}
	return pods, nil
}

// workloadOf names what replaces a pod. It has no name if nothing does.
func workloadOf(pod *corev1.Pod) plan.Object {
	owner := rollout.Owner(pod)
	return plan.Object{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name}
}
