// Package setting reads the variables that say where our own suites run.
package setting

import (
	"cmp"
	"os"
	"strconv"
	"testing"

	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/harness/kind"
	"github.com/tenterhook/tenterhook/harness/local"
	"github.com/tenterhook/tenterhook/internal/undertest"
)

// Runner is as these variables ask, all of them optional:
//
//	TENTERHOOK_BACKEND     local or kind
//	TENTERHOOK_KUBERNETES  a version, as in 1.33, 1.33.4 or latest
//	TENTERHOOK_SEED        a number that varies the fixtures
//	TENTERHOOK_ARTIFACTS   a directory for what is saved of failures
func Runner(t testing.TB) harness.Runner {
	t.Helper()
	undertest.NeedsCluster(t)
	runner := harness.Runner{Kubernetes: undertest.Kubernetes(), Artifacts: os.Getenv("TENTERHOOK_ARTIFACTS")}
	switch name := os.Getenv("TENTERHOOK_BACKEND"); name {
	case "", "local":
		runner.Backend = local.Backend{}
	case "kind":
		runner.Backend = kind.Backend{}
	default:
		t.Fatalf("TENTERHOOK_BACKEND is %q; use local or kind", name)
	}
	var err error
	if runner.Seed, err = strconv.ParseInt(cmp.Or(os.Getenv("TENTERHOOK_SEED"), "0"), 10, 64); err != nil {
		t.Fatalf("TENTERHOOK_SEED must be a number: %v", err)
	}
	return runner
}
