package drill

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenterhook/tenterhook/fixtures/kube"
)

// stored is one of the user's objects, as the API server took it.
type stored struct {
	object   *unstructured.Unstructured
	resource schema.GroupVersionResource
}

// readStored gets each object by name, because a list may be served from a cache
// without calling the converter.
func (e *environment) readStored(ctx context.Context) error {
	served := map[schema.GroupVersionResource][]string{}
	for _, was := range e.stored {
		name := kube.Describe(was.object)
		if served[was.resource] == nil {
			versions, err := e.servedVersions(ctx, was.resource)
			if err != nil {
				return err
			}
			if len(versions) == 0 {
				return fmt.Errorf("%s is served in no version", name)
			}
			served[was.resource] = versions
		}
		for _, version := range served[was.resource] {
			resource := e.client.Dynamic.Resource(was.resource.GroupResource().WithVersion(version))
			now, err := resource.Namespace(was.object.GetNamespace()).Get(ctx, was.object.GetName(), metav1.GetOptions{})
			if err != nil {
				return fmt.Errorf("read %s as %s: %w", name, version, err)
			}
			if version != was.resource.Version {
				continue
			}
			content := maps.Clone(was.object.Object)
			delete(content, "metadata")
			delete(content, "status")
			if field := changed(content, now.Object, ""); field != "" {
				return fmt.Errorf("%s, read as %s, has lost or changed %s", name, version, field)
			}
		}
	}
	return nil
}

// servedVersions asks the CRD, which discovery trails.
func (e *environment) servedVersions(ctx context.Context, resource schema.GroupVersionResource) ([]string, error) {
	crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: resource.GroupResource().String()}}
	if err := e.client.Get(ctx, crd); apierrors.IsNotFound(err) {
		return []string{resource.Version}, nil
	} else if err != nil {
		return nil, err
	}
	var versions []string
	for _, version := range crd.Spec.Versions {
		if version.Served {
			versions = append(versions, version.Name)
		}
	}
	return versions, nil
}

// changed returns the path of the first field that is no longer as it was, or "".
// New fields do not count: an upgrade may bring defaults.
func changed(was, now any, path string) string {
	switch was := was.(type) {
	case nil:
	case map[string]any:
		fields, _ := now.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(was)) {
			if field := changed(was[key], fields[key], path+"."+key); field != "" {
				return field
			}
		}
	case []any:
		items, _ := now.([]any)
		if len(items) < len(was) {
			return path
		}
		for i := range was {
			if field := changed(was[i], items[i], fmt.Sprintf("%s[%d]", path, i)); field != "" {
				return field
			}
		}
	default:
		// A Go converter leaves out the fields that hold their zero value.
		if was != now && (now != nil || !reflect.ValueOf(was).IsZero()) {
			return path
		}
	}
	return ""
}
