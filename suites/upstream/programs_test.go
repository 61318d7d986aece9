package upstream

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/tenterhook/tenterhook/fixtures/images"
	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/harness/kind"
)

// program returns the path of a program that the Makefile has built, or skips
// the test.
func program(t *testing.T, name string) string {
	t.Helper()
	dir := os.Getenv("TENTERHOOK_UPSTREAM")
	if dir == "" {
		t.Skip("it needs the upstream programs; run make test-upstream")
	}
	return filepath.Join(dir, name)
}

// load gives the cluster an image that holds one program.
func load(t *testing.T, cluster *kind.Cluster, name, path, binary string) {
	t.Helper()
	g := NewWithT(t)
	content, err := os.ReadFile(binary)
	g.Expect(err).NotTo(HaveOccurred())
	image, err := images.Of(name, runtime.GOARCH, path, content)
	g.Expect(err).NotTo(HaveOccurred())
	var archive bytes.Buffer
	g.Expect(image.Save(&archive)).To(Succeed())
	file := filepath.Join(t.TempDir(), "image.tar")
	g.Expect(os.WriteFile(file, archive.Bytes(), 0o600)).To(Succeed())
	g.Expect(cluster.LoadImages(t.Context(), file)).To(Succeed())
}

// source returns where the module cache has a module, at the version that one of
// those in testdata was built with.
func source(t *testing.T, tool, module string) string {
	t.Helper()
	list := exec.CommandContext(t.Context(), "go", "list", "-C", filepath.Join("testdata", tool), "-m", "-f", "{{.Dir}}", module)
	list.Stderr = t.Output()
	dir, err := list.Output()
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return strings.TrimSpace(string(dir))
}

// manifests reads objects as kubectl's -f or -k would.
func manifests(t *testing.T, from resource.FilenameOptions) []*unstructured.Unstructured {
	t.Helper()
	infos, err := resource.NewLocalBuilder().Unstructured().FilenameParam(false, &from).Flatten().Do().Infos()
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	objects := make([]*unstructured.Unstructured, len(infos))
	for n, info := range infos {
		objects[n] = info.Object.(*unstructured.Unstructured)
	}
	return objects
}

// files names paths under a directory.
func files(dir string, paths ...string) resource.FilenameOptions {
	var options resource.FilenameOptions
	for _, path := range paths {
		options.Filenames = append(options.Filenames, filepath.Join(dir, path))
	}
	return options
}

// typed returns an object as its Go type.
func typed[T any, P interface {
	*T
	kube.Object
}](t *testing.T, object *unstructured.Unstructured) P {
	t.Helper()
	value := P(new(T))
	NewWithT(t).Expect(kruntime.DefaultUnstructuredConverter.FromUnstructured(object.Object, value)).To(Succeed())
	return value
}
