package drill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/tenterhook/tenterhook/core/manifest"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/fixtures/kube"
)

const fieldManager = "tenterhook-drill"

// readManifests returns objects in the order in which to apply them.
func readManifests(ctx context.Context, paths []string, stdin io.Reader) ([]*unstructured.Unstructured, error) {
	files, err := manifest.Load(ctx, paths, stdin)
	if err != nil {
		return nil, err
	}
	objects, err := manifest.Objects(ctx, files)
	if err != nil {
		return nil, err
	}
	objects = slices.DeleteFunc(objects, isTestOrCleanup)
	if len(objects) == 0 {
		return nil, fmt.Errorf("there is nothing to install in %s", strings.Join(paths, ", "))
	}
	for _, object := range objects {
		// What "kubectl get" saves beside an object belongs to the cluster it came from.
		delete(object.Object, "status")
		for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "ownerReferences"} {
			unstructured.RemoveNestedField(object.Object, "metadata", field)
		}
	}
	slices.SortStableFunc(objects, func(a, b *unstructured.Unstructured) int { return rank(a) - rank(b) })
	return objects, nil
}

// isTestOrCleanup reports whether an object is one of the tests or clean-up
// Jobs that "helm template" prints with the rest.
func isTestOrCleanup(object *unstructured.Unstructured) bool {
	events := object.GetAnnotations()["helm.sh/hook"]
	return events != "" && !strings.Contains(events, "install") && !strings.Contains(events, "upgrade")
}

// rank puts what others need before them. A hook comes after the workloads that it
// might block, and before the custom resources that it is there to judge.
func rank(object *unstructured.Unstructured) int {
	switch kind := object.GroupVersionKind(); {
	case kind == namespaceKind:
		return 0
	case kind == kube.CRD:
		return 1
	case kind.Group == "apps", kind.Group == "batch", kind.Kind == "Pod":
		return 3
	case kind.Group == kube.ValidatingConfiguration.Group, kind == kube.APIService:
		return 4
	case scheme.Scheme.IsGroupRegistered(kind.Group):
		return 2
	default:
		return 5
	}
}

var namespaceKind = corev1.SchemeGroupVersion.WithKind("Namespace")

// applying is the task of applying objects. Each attempt takes those that are left,
// and adds to kept, if that is set, what the API server made of them.
func (e *environment) applying(objects []*unstructured.Unstructured, kept *[]stored) *task {
	t := &task{}
	t.try = func(ctx context.Context) error {
		e.mapper.Reset()
		var left []*unstructured.Unstructured
		var first error
		for _, object := range objects {
			applied, err := e.apply(ctx, object.DeepCopy())
			if err == nil {
				if kept != nil {
					*kept = append(*kept, applied)
				}
				continue
			}
			err = fmt.Errorf("apply %s: %w", kube.Describe(object), err)
			if apierrors.IsInvalid(err) {
				return finalError{err}
			}
			if failsOnHook(err) && len(t.notes) == 0 {
				t.notes = append(t.notes, kube.Describe(object)+" was refused until its hook was ready; a single kubectl apply would fail")
			}
			left, first = append(left, object), cmp.Or(first, err)
		}
		objects = left
		return first
	}
	return t
}

// failsOnHook reports whether the API server could not call a hook.
func failsOnHook(err error) bool {
	match, ok := symptom.Parse(err.Error())
	return ok && match.Symptom != symptom.Denied
}

func (e *environment) apply(ctx context.Context, object *unstructured.Unstructured) (stored, error) {
	kind := object.GroupVersionKind()
	mapping, err := e.mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return stored{}, err
	}
	namespace := ""
	if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
		namespace = cmp.Or(object.GetNamespace(), e.namespace)
	}
	object.SetNamespace(namespace)

	resource := e.client.Dynamic.Resource(mapping.Resource).Namespace(namespace)
	applied, err := write(ctx, resource, object)
	// Many releases leave their namespace to be made by hand.
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsNotFound(err) &&
		status.ErrStatus.Details != nil && status.ErrStatus.Details.Kind == "namespaces" {
		if err = e.client.Create(ctx, kube.Named(namespaceKind, "", namespace)); err == nil {
			e.awaitRootCA(ctx, namespace)
			applied, err = write(ctx, resource, object)
		}
	}
	if err == nil && kind == namespaceKind {
		e.awaitRootCA(ctx, object.GetName())
	}
	return stored{applied, mapping.Resource}, err
}

// awaitRootCA gives a new namespace the head start on a release's hooks that it has
// under kubectl. If the ConfigMap never comes, the diagnosis says why.
func (e *environment) awaitRootCA(ctx context.Context, namespace string) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	_ = e.client.AwaitRootCA(ctx, namespace)
}

func write(ctx context.Context, resource dynamic.ResourceInterface, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if object.GetName() == "" {
		return resource.Create(ctx, object, metav1.CreateOptions{FieldManager: fieldManager})
	}
	return resource.Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: fieldManager, Force: true})
}
