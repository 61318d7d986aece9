package harness

import (
	"context"
	"errors"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/harness/internal/evidence"
	"github.com/tenterhook/tenterhook/scenarios"
)

// readObjects reads the resources of a scenario's namespaces, and whatever else
// the scenario created. With an error, it still returns what it could read.
func readObjects(ctx context.Context, stage *scenarios.Stage, resources []schema.GroupVersionResource) (evidence.Objects, error) {
	found := evidence.Objects{}
	errs := []error{found.List(ctx, stage.Client, stage.Namespaces(), resources)}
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
func differences(before, after evidence.Objects) []string {
	all := maps.Clone(before)
	maps.Copy(all, after)
	var names []string
	for _, name := range slices.Sorted(maps.Keys(all)) {
		was, is := before[name], after[name]
		switch {
		case was != nil && was.GetDeletionTimestamp() != nil:
		case was == nil && metav1.GetControllerOf(is) != nil:
		case was == nil, is == nil, !equality.Semantic.DeepEqual(declaredFields(was), declaredFields(is)):
			names = append(names, name)
		}
	}
	return names
}

// declaredFields is an object without the fields that change by themselves.
func declaredFields(object *unstructured.Unstructured) map[string]any {
	fields := maps.Clone(object.Object)
	fields["metadata"] = []any{object.GetUID(), object.GetLabels(), object.GetAnnotations(), object.GetFinalizers(), object.GetDeletionTimestamp()}
	delete(fields, "status")
	if object.GetKind() == "Pod" {
		delete(fields, "spec") // The scheduler fills in the node.
	}
	return fields
}
