package drill

import (
	"strings"
	"testing"
)

func TestCRDFilesAreToldApart(t *testing.T) {
	const definition = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\n"
	files := []string{
		definition + "metadata:\n  name: plain\n",
		"# A licence.\nmetadata: {name: reordered}\n" + definition,
		"---\n" + definition + "metadata: {name: first}\n---\n" + definition + "metadata: {name: second}",
		`{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "json"}}`,
		strings.ReplaceAll(definition+"metadata: {name: crlf}\n", "\n", "\r\n"),
	}
	objects, err := readManifests(t.Context(), []string{"-"}, strings.NewReader(separate(strings.Join(files, "\n"))))
	var names []string
	for _, object := range objects {
		names = append(names, object.GetName())
	}
	if got, want := strings.Join(names, " "), "plain reordered first second json crlf"; err != nil || got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}
