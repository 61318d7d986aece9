package manifest

import (
	"context"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

// Objects returns every object of a release, whole and in the order written, to
// be installed. It takes and refuses the same files as [Parse].
func Objects(ctx context.Context, files []File) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	c := collector{each: func(d *document, node *yaml.Node, meta metav1.TypeMeta) error {
		if find(node, "metadata") == nil || meta.GroupVersionKind().Group == kustomize {
			return nil // Tools describe their settings with a kind, too.
		}
		e := encoder{document: d, kind: meta.Kind, whole: true}
		if err := e.value(node); err != nil {
			return err
		}
		object := &unstructured.Unstructured{}
		if err := kjson.Unmarshal(e.out, &object.Object); err != nil {
			return d.fault(node.Line, "the %s has a number that Kubernetes would refuse", meta.Kind)
		}
		if object.GetName() == "" && object.GetGenerateName() == "" {
			return d.fault(node.Line, "the %s has no metadata.name", meta.Kind)
		}
		object.SetGroupVersionKind(meta.GroupVersionKind())
		objects = append(objects, object)
		return nil
	}}
	if _, err := c.collect(ctx, files); err != nil {
		return nil, err
	}
	return objects, nil
}
