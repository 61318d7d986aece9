package drill_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/harness/drill"
	"github.com/tenterhook/tenterhook/harness/local"
	"github.com/tenterhook/tenterhook/internal/undertest"
)

// backend remembers the clusters that it has started.
type backend struct {
	local.Backend
	clusters []harness.Cluster
}

func (b *backend) Start(ctx context.Context, spec harness.ClusterSpec) (harness.Cluster, error) {
	cluster, err := b.Backend.Start(ctx, spec)
	b.clusters = append(b.clusters, cluster)
	return cluster, err
}

// run drills on the local back end, and checks that no cluster is left.
func run(t *testing.T, b *backend, d drill.Drill) *drill.Result {
	t.Helper()
	undertest.NeedsCluster(t)
	d.Backend, d.Kubernetes, d.Artifacts, d.Patience = b, undertest.Kubernetes(), t.TempDir(), 3*time.Second
	result, err := d.Run(t.Context())
	t.Log("\n" + result.String())
	must(t, err)
	for _, cluster := range b.clusters {
		if _, err := os.Stat(cluster.Kubeconfig()); err == nil {
			t.Errorf("%s is still there", cluster.Kubeconfig())
		}
	}
	return result
}

// expect compares checks with lines of "NAME OUTCOME [CAUSE]".
func expect(t *testing.T, result *drill.Result, want ...string) {
	t.Helper()
	var got []string
	for _, check := range result.Checks {
		line := check.Name + " " + string(check.Outcome)
		if check.Cause != "" {
			line += " " + string(check.Cause)
		}
		got = append(got, line)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got  %q\nwant %q", got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// build returns a healthy install whose hooks have their caBundle.
func build(t *testing.T, app fixtures.App) *fixtures.Install {
	t.Helper()
	install, err := app.Build(func(image string) string { return image })
	must(t, err)
	install.Validating.Webhooks[0].ClientConfig.CABundle = install.CABundle
	for _, crd := range install.CRDs {
		crd.Spec.Conversion.Webhook.ClientConfig.CABundle = install.CABundle
	}
	return install
}

// objectsOf lists an install in the worst order, and without its Namespace.
func objectsOf(install *fixtures.Install) []kube.Object {
	objects := []kube.Object{install.Validating, install.Deployment, install.Service}
	if install.Secret != nil {
		objects = append(objects, install.Secret)
	}
	for _, crd := range install.CRDs {
		objects = append(objects, crd)
	}
	return append(objects, install.Extra...)
}

// save writes objects to a new file, and returns its path alone in a list.
func save(t *testing.T, objects ...kube.Object) []string {
	t.Helper()
	return []string{saveAs(t, filepath.Join(t.TempDir(), "objects.yaml"), objects...)}
}

func saveAs(t *testing.T, path string, objects ...kube.Object) string {
	t.Helper()
	var text []byte
	for _, object := range objects {
		object.GetObjectKind().SetGroupVersionKind(kindOf(t, object))
		document, err := yaml.Marshal(object)
		must(t, err)
		text = slices.Concat(text, []byte("---\n"), document)
	}
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, text, 0o644))
	return path
}

func kindOf(t *testing.T, object runtime.Object) schema.GroupVersionKind {
	t.Helper()
	if _, ok := object.(*apiextensionsv1.CustomResourceDefinition); ok {
		return kube.CRD
	}
	kinds, _, err := scheme.Scheme.ObjectKinds(object)
	must(t, err)
	return kinds[0]
}
