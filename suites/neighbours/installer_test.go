package neighbours

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/fixtures/kube"
)

const installer = "helm"

// addInstaller makes it as if a server-side apply had installed the backend in
// its present state. The next release changes every field that a repair may
// write, since a field conflicts only where the values differ.
func (s *site) addInstaller(ctx context.Context) error {
	ca, err := pki.Issue(pki.Authority("next-release"), nil)
	if err != nil {
		return err
	}
	var next []*unstructured.Unstructured
	for _, created := range s.Client.Created() {
		if kind := created.GroupVersionKind(); kind != secretKind && kind != serviceKind && kind != deploymentKind && len(kube.Hooks(created)) == 0 {
			continue
		}
		manifest, err := s.adopt(ctx, created)
		if blocked(err) {
			continue
		}
		if err != nil {
			return err
		}
		revise(manifest, base64.StdEncoding.EncodeToString(ca.CertPEM))
		next = append(next, manifest)
	}
	apply := func(ctx context.Context) error {
		for _, manifest := range next {
			options := metav1.ApplyOptions{FieldManager: installer, DryRun: []string{metav1.DryRunAll}}
			if _, err := s.resourceOf(manifest).Apply(ctx, manifest.GetName(), manifest, options); err != nil {
				// An installer does not try again, so neither does the oracle.
				return kube.Final(fmt.Errorf("apply %s: %w", kube.Describe(manifest), err))
			}
		}
		return nil
	}
	s.keepWorking("the installer's next apply", apply)
	return apply(ctx)
}

// adopt leaves the installer an object's only manager, and returns its manifest.
// That of an object that has been deleted is still in the release.
func (s *site) adopt(ctx context.Context, created *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	live, err := s.read(ctx, created)
	if live == nil {
		return manifestOf(created), err
	}
	manifest, resource := manifestOf(live), s.resourceOf(live)
	live, err = resource.Apply(ctx, live.GetName(), manifest, metav1.ApplyOptions{FieldManager: installer, Force: true})
	if err != nil {
		return nil, fmt.Errorf("apply %s: %w", kube.Describe(manifest), err)
	}
	managers := slices.DeleteFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager != installer && entry.Subresource != "status"
	})
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"managedFields": managers}})
	if err != nil {
		return nil, err
	}
	if _, err := resource.Patch(ctx, live.GetName(), types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		return nil, fmt.Errorf("drop the other managers of %s: %w", kube.Describe(manifest), err)
	}
	return manifest, nil
}

func (s *site) resourceOf(object *unstructured.Unstructured) dynamic.ResourceInterface {
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	return s.others.Dynamic.Resource(resource).Namespace(object.GetNamespace())
}

// manifestOf leaves out what the API server has filled in and no one may choose.
func manifestOf(object *unstructured.Unstructured) *unstructured.Unstructured {
	manifest := object.DeepCopy()
	manifest.Object["metadata"] = identity(object).Object["metadata"]
	manifest.SetLabels(object.GetLabels())
	for _, path := range [][]string{{"status"}, {"spec", "clusterIP"}, {"spec", "clusterIPs"}} {
		unstructured.RemoveNestedField(manifest.Object, path...)
	}
	return manifest
}

// revise turns a manifest into the next release's.
func revise(manifest *unstructured.Unstructured, pem string) {
	for _, hook := range kube.Hooks(manifest) {
		hook.ClientConfig["caBundle"] = pem
		if service := hook.Service(); service != nil {
			service["namespace"], service["name"], service["port"] = "next", "next", int64(1443)
			if service["path"] != nil {
				service["path"] = "/next"
			}
		}
	}
	switch manifest.GroupVersionKind() {
	case secretKind:
		data, _ := manifest.Object["data"].(map[string]any)
		for key := range data {
			data[key] = pem
		}
	case serviceKind:
		replaceAll(manifest.Object, map[string]any{"selector": map[string]any{"release": "next"}, "targetPort": int64(1443)})
	case deploymentKind:
		replaceAll(manifest.Object, map[string]any{
			"replicas": int64(7), "image": "example.com/next", "args": []any{"--next"}, "value": "next", "secretName": "next",
		})
	}
}

// replaceAll sets the fields of these names, at any depth.
func replaceAll(node any, values map[string]any) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			replaceAll(item, values)
		}
	case map[string]any:
		for key, child := range node {
			if value, ok := values[key]; ok {
				node[key] = value
			} else {
				replaceAll(child, values)
			}
		}
	}
}
