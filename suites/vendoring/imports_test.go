// Package vendoring_test checks what a project takes on when it adopts tenterhook.
package vendoring_test

import (
	"os/exec"
	"strings"
	"testing"
)

const module = "github.com/tenterhook/tenterhook"

func TestPackagesLinkOnlyWhatTheyNeed(t *testing.T) {
	const (
		ginkgo    = "github.com/onsi/"
		framework = "sigs.k8s.io/e2e-framework"
		kind      = "sigs.k8s.io/kind"
		etcd      = "go.etcd.io/"
	)
	for packages, forbidden := range map[string][]string{
		"/core/...":            {ginkgo, framework, kind, etcd, module + "/harness", module + "/scenarios", module + "/fixtures"},
		"/harness":             {ginkgo, framework, kind, etcd},
		"/harness/local":       {ginkgo, framework, kind},
		"/harness/kind":        {ginkgo, framework, etcd},
		"/harness/existing":    {ginkgo, framework, kind, etcd},
		"/harness/harnesstest": {ginkgo, framework, kind, etcd},
		"/harness/specs":       {framework, kind, etcd},
		"/harness/e2e":         {ginkgo, kind, etcd},
		"/cmd/tenterhook":      {ginkgo, framework, module + "/harness/harnesstest"},
	} {
		t.Run(packages[1:], func(t *testing.T) {
			t.Parallel()
			out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", module+packages).CombinedOutput()
			if err != nil || !strings.Contains(string(out), "\nk8s.io/client-go/rest\n") {
				t.Fatalf("go list: %v\n%s", err, out)
			}
			for _, prefix := range forbidden {
				if strings.Contains(string(out), "\n"+prefix) {
					t.Errorf("it links %s", prefix)
				}
			}
		})
	}
}
