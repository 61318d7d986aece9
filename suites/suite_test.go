// Package suites_test runs the catalogue. Package setting lists the variables
// that choose the back end and the version. TENTERHOOK_LABEL is a Ginkgo label
// filter, as in "reported && !control".
package suites_test

import (
	"cmp"
	"os"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/harness/specs"
	"github.com/tenterhook/tenterhook/scenarios"
	"github.com/tenterhook/tenterhook/suites/internal/setting"
)

var runner harness.Runner

func TestCatalogue(t *testing.T) {
	runner = setting.Runner(t)
	runner.Report = keepResult
	config, _ := GinkgoConfiguration()
	config.LabelFilter = cmp.Or(config.LabelFilter, os.Getenv("TENTERHOOK_LABEL"))
	config.FailOnEmpty = true
	RegisterFailHandler(Fail)
	RunSpecs(t, "tenterhook", config)
}

var _ = SynchronizedBeforeSuite(
	func(ctx SpecContext) []byte { return specs.StartCluster(ctx, runner.Backend, runner.Kubernetes) },
	func(handle []byte) { runner.Cluster = specs.JoinCluster(handle) },
)

var _ = Describe("the catalogue", func() {
	specs.Scenarios(func() harness.Runner { return runner }, scenarios.All()...)

	AfterEach(func() { expectExplained(CurrentSpecReport().LeafNodeText) })
})
