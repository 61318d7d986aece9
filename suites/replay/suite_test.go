package replay_test

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/types"
	. "github.com/onsi/gomega"

	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/suites/internal/setting"
)

var (
	runner harness.Runner
	// selected has the text of each spec that the filters let run.
	selected = map[string]bool{}
	bounded  = SpecTimeout(2 * harness.DefaultTimeout)
)

func TestReplay(t *testing.T) {
	runner = setting.Runner(t)
	RegisterFailHandler(Fail)
	config, _ := GinkgoConfiguration()
	config.FailOnEmpty = true
	// A long run is bounded by go test's -timeout alone.
	config.Timeout = 24 * time.Hour
	for _, spec := range PreviewSpecs("replay", config).SpecReports {
		selected[spec.LeafNodeText] = spec.State == types.SpecStatePassed
	}
	RunSpecs(t, "replay", config)
}

// startCluster starts one that is closed with the spec, or with the container of a BeforeAll.
func startCluster(ctx context.Context) harness.Cluster {
	GinkgoHelper()
	cluster, err := harness.Start(ctx, runner.Backend, harness.ClusterSpec{Kubernetes: runner.Kubernetes})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func(ctx SpecContext) error { return harness.Close(ctx, cluster) })
	return cluster
}

func expectPassed(result harness.Result) {
	GinkgoHelper()
	if result.Status == harness.Skipped {
		Skip(result.Reason)
	}
	Expect(result.Status).To(Equal(harness.Passed), result.String)
	GinkgoWriter.Print(result)
}

func asJSON(value any) string {
	GinkgoHelper()
	data, err := json.MarshalIndent(value, "", " ")
	Expect(err).NotTo(HaveOccurred())
	return string(data)
}
