package stacked

import (
	"flag"
	"testing"

	. "github.com/onsi/ginkgo/v2"

	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/harness/local"
	"github.com/tenterhook/tenterhook/harness/specs"
	"github.com/tenterhook/tenterhook/internal/undertest"
	"github.com/tenterhook/tenterhook/suites/internal/parallel"
)

var (
	seed  = flag.Int64("seed", 1, "chooses the pairs of faults, and varies the fixtures")
	pairs = flag.Int("pairs", 24, "how many pairs of faults to try; 0 for all")
)

var (
	version string
	// shared is the cluster of the pairs.
	shared harness.Cluster
)

func TestStacked(t *testing.T) {
	version = undertest.Kubernetes()
	parallel.RunSpecs(t, "stacked", 16)
}

var _ = SynchronizedBeforeSuite(
	func(ctx SpecContext) []byte { return specs.StartCluster(ctx, local.Backend{}, version) },
	func(handle []byte) { shared = specs.JoinCluster(handle) },
)
