package manifest_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/tenterhook/tenterhook/core/manifest"
)

func TestObjectsAreWhole(t *testing.T) {
	const text = `
apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
---
apiVersion: example.com/v1
kind: PolicyList
items:
- metadata: {name: generate}
  spec:
    caBundle: not base64
    validation: {limit: 9007199254740993, ratio: 0.5, strict: yes}
    metadata: {name: "{{ request.name }}"}
`
	objects, err := manifest.Objects(t.Context(), []manifest.File{{Name: "release.yaml", Data: []byte(text)}})
	if err != nil {
		t.Fatal(err)
	}
	want := map[string]any{
		"apiVersion": "example.com/v1", "kind": "Policy", "metadata": map[string]any{"name": "generate"},
		"spec": map[string]any{
			"caBundle":   "not base64",
			"validation": map[string]any{"limit": int64(9007199254740993), "ratio": 0.5, "strict": true},
			"metadata":   map[string]any{"name": "{{ request.name }}"},
		},
	}
	if len(objects) != 1 || !reflect.DeepEqual(objects[0].Object, want) {
		t.Errorf("got %v, want only %v", objects, want)
	}
}

func TestObjectsRefusesWhatCannotBeInstalled(t *testing.T) {
	for metadata, want := range map[string]string{
		`{labels: {a: b}}`:              "release.yaml:1: the ConfigMap has no metadata.name",
		`{name: "{{ .Release.Name }}"}`: "release.yaml:3: this is a template",
	} {
		text := "apiVersion: v1\nkind: ConfigMap\nmetadata: " + metadata
		_, err := manifest.Objects(t.Context(), []manifest.File{{Name: "release.yaml", Data: []byte(text)}})
		if err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("metadata %s: got %v, want %q", metadata, err, want)
		}
	}
}

func TestAMistypedKindIsNotPassedOver(t *testing.T) {
	for _, kind := range []string{"SECRET", "service", "Secret.", "Ｓｅｃｒｅｔ"} {
		text := "apiVersion: v1\nkind: " + kind + "\nmetadata: {name: a}"
		_, err := manifest.Parse(t.Context(), []manifest.File{{Name: "release.yaml", Data: []byte(text)}}, manifest.Options{})
		if err == nil || !strings.Contains(err.Error(), "release.yaml:1: Kubernetes has no kind") {
			t.Errorf("%s: got %v", kind, err)
		}
	}
}
