package repair

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
)

const savePage = 500

// save writes every object of a CRD beside the undo record, and says where. It
// reads the storage version, the only one that may need no conversion.
func (a *applier) save(ctx context.Context, name string) (note string, err error) {
	resource, err := a.storageVersion(ctx, name)
	if err != nil {
		return "", err
	}
	items := []map[string]any{}
	for options := (metav1.ListOptions{Limit: savePage}); ; {
		var page *unstructured.UnstructuredList
		if err := retry(ctx, func() (err error) {
			page, err = a.client.Resource(resource).List(ctx, options)
			return err
		}); err != nil {
			return "", err
		}
		for _, item := range page.Items {
			items = append(items, item.Object)
		}
		if options.Continue = page.GetContinue(); options.Continue == "" {
			break
		}
	}
	path := filepath.Join(a.journal.dir, fmt.Sprintf("saved-%s-%.200s.json", time.Now().UTC().Format("20060102T150405.000Z"), url.PathEscape(name)))
	if err := writePrivate(path, manifest{"apiVersion": "v1", "kind": "List", "items": items}); err != nil {
		return "", err
	}
	return fmt.Sprintf("the objects of %s (%d) are saved in %s", name, len(items), path), nil
}

func (c cluster) storageVersion(ctx context.Context, name string) (none schema.GroupVersionResource, err error) {
	live, err := c.get(ctx, plan.Object{APIVersion: apiextensionsv1.SchemeGroupVersion.String(), Kind: string(snapshot.Conversion), Name: name})
	if err != nil {
		return none, err
	}
	var crd apiextensionsv1.CustomResourceDefinition
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(live, &crd); err != nil {
		return none, err
	}
	i := slices.IndexFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return v.Storage && v.Served })
	if i < 0 {
		return none, errors.New("its storage version is not served")
	}
	return schema.GroupVersionResource{Group: crd.Spec.Group, Version: crd.Spec.Versions[i].Name, Resource: crd.Spec.Names.Plural}, nil
}
