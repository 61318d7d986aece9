package binaries

import (
	"archive/zip"
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"testing"

	"github.com/tenterhook/tenterhook/harness/internal/release"
)

// useModuleProxy serves the real go command a Kubernetes in miniature, with the
// same staging arrangement.
func useModuleProxy(t *testing.T) {
	const main = `package main

import (
	"syscall"

	"k8s.io/component-base/version"
)

func main() { syscall.Write(1, []byte("Kubernetes " + version.Get())) }
`
	mux := http.NewServeMux()
	publish := func(module, version string, files map[string]string) {
		var archive bytes.Buffer
		writer := zip.NewWriter(&archive)
		for name, text := range files {
			file, err := writer.Create(module + "@" + version + "/" + name)
			if err != nil {
				t.Fatal(err)
			}
			fmt.Fprint(file, text)
		}
		if err := writer.Close(); err != nil {
			t.Fatal(err)
		}
		for name, text := range map[string]string{
			"list":            version,
			version + ".info": fmt.Sprintf(`{"Version": %q}`, version),
			version + ".mod":  files["go.mod"],
			version + ".zip":  archive.String(),
		} {
			mux.HandleFunc("/"+module+"/@v/"+name, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) })
		}
	}
	publish(kubernetesModule, "v1.33.4", map[string]string{
		"go.mod": `module k8s.io/kubernetes
go 1.24.0
godebug default=go1.24
require k8s.io/component-base v0.0.0
replace k8s.io/component-base => ./staging/src/k8s.io/component-base
`,
		"cmd/kube-apiserver/main.go":          main,
		"cmd/kube-controller-manager/main.go": main,
	})
	publish("k8s.io/component-base", "v0.33.4", map[string]string{
		"go.mod":             "module k8s.io/component-base\ngo 1.24.0\n",
		"version/version.go": "package version\nvar gitVersion = \"v0.0.0-master\"\nfunc Get() string { return gitVersion }\n",
	})
	proxy := httptest.NewServer(mux)
	t.Cleanup(proxy.Close)
	t.Setenv("GOPROXY", proxy.URL)
	t.Setenv("GONOPROXY", "none")
	t.Setenv("GOSUMDB", "off")
	t.Setenv("GOMODCACHE", t.TempDir())
	t.Cleanup(func() {
		if said, err := exec.Command("go", "clean", "-modcache").CombinedOutput(); err != nil {
			t.Errorf("%v: %s", err, said)
		}
	})
}

func TestBuild(t *testing.T) {
	useModuleProxy(t)
	// What the user was doing with Go must not matter.
	t.Setenv("GOFLAGS", "-mod=vendor")
	t.Setenv("GOOS", "windows")
	s := store(t, Build{})
	if got, err := s.Resolve(t.Context(), release.Query{Minor: "1.33"}); got != "1.33.4" {
		t.Errorf("1.33 gave %q, %v", got, err)
	}
	mustGet(t, s, "1.33.4")
	mustRefuse(t.Context(), t, s, "1.33.5", "Go module: no such version")
}
