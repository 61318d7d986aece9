package harness

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/scenarios"
)

// The resources of a scenario's namespaces, listed by name because a dead
// APIService breaks discovery.
var (
	// declared ones are what a repair might write.
	declared = []schema.GroupVersionResource{
		appsv1.SchemeGroupVersion.WithResource("deployments"),
		appsv1.SchemeGroupVersion.WithResource("daemonsets"),
		appsv1.SchemeGroupVersion.WithResource("statefulsets"),
		corev1.SchemeGroupVersion.WithResource("services"),
		corev1.SchemeGroupVersion.WithResource("secrets"),
		corev1.SchemeGroupVersion.WithResource("pods"),
	}
	// derived ones are written by controllers.
	derived = []schema.GroupVersionResource{
		appsv1.SchemeGroupVersion.WithResource("replicasets"),
		discoveryv1.SchemeGroupVersion.WithResource("endpointslices"),
	}
)

// objects are keyed by [kube.Describe].
type objects map[string]*unstructured.Unstructured

// readObjects reads the resources of a scenario's namespaces, and whatever else
// the scenario created. With an error, it still returns what it could read.
func readObjects(ctx context.Context, stage *scenarios.Stage, resources []schema.GroupVersionResource) (objects, error) {
	found := objects{}
	var errs []error
	for _, namespace := range stage.Namespaces() {
		for _, resource := range resources {
			list, err := stage.Client.Dynamic.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{})
			if err != nil {
				errs = append(errs, fmt.Errorf("list %s in %s: %w", resource.Resource, namespace, err))
				continue
			}
			for _, object := range list.Items {
				found[kube.Describe(&object)] = &object
			}
		}
	}
	for _, created := range stage.Client.Created() {
		if found[kube.Describe(created)] != nil {
			continue
		}
		// A custom resource behind a broken converter answers with an internal error.
		object := created.DeepCopy()
		if err := stage.Client.Get(ctx, object); err == nil {
			found[kube.Describe(object)] = object
		} else if !apierrors.IsNotFound(err) && !apierrors.IsInternalError(err) {
			errs = append(errs, err)
		}
	}
	return found, errors.Join(errs...)
}

// differences names the objects that someone other than Kubernetes' own
// controllers has made, changed or deleted.
func differences(before, after objects) []string {
	all := maps.Clone(before)
	maps.Copy(all, after)
	var names []string
	for _, name := range slices.Sorted(maps.Keys(all)) {
		was, is := before[name], after[name]
		switch {
		case was != nil && was.GetDeletionTimestamp() != nil:
		case was == nil && metav1.GetControllerOf(is) != nil:
		case was == nil, is == nil, !equality.Semantic.DeepEqual(intent(was), intent(is)):
			names = append(names, name)
		}
	}
	return names
}

// intent is an object without the fields that change by themselves.
func intent(object *unstructured.Unstructured) map[string]any {
	fields := maps.Clone(object.Object)
	fields["metadata"] = []any{object.GetUID(), object.GetLabels(), object.GetAnnotations(), object.GetFinalizers(), object.GetDeletionTimestamp()}
	delete(fields, "status")
	if object.GetKind() == "Pod" {
		delete(fields, "spec") // The scheduler fills in the node.
	}
	return fields
}
