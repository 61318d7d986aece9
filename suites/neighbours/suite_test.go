package neighbours

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/harness/local"
	"github.com/tenterhook/tenterhook/internal/undertest"
)

// patience bounds a case on a busy machine. No passing case waits for it.
const patience = 4 * time.Minute

func TestNeighbours(t *testing.T) {
	undertest.NeedsCluster(t)
	RegisterFailHandler(Fail)
	config, _ := GinkgoConfiguration()
	config.FailOnEmpty = true
	// A long run is bounded by go test's -timeout alone.
	config.Timeout = 24 * time.Hour
	RunSpecs(t, "neighbours", config)
}

var shared harness.Cluster

// sharedCluster is started by the first spec that asks, so that a run of the
// combinations alone does not pay for it.
func sharedCluster(ctx context.Context) harness.Cluster {
	GinkgoHelper()
	if shared == nil {
		var err error
		shared, err = startCluster(ctx, nil)
		Expect(err).NotTo(HaveOccurred())
	}
	return shared
}

var _ = AfterSuite(func(ctx SpecContext) {
	if shared != nil {
		Expect(harness.Close(ctx, shared)).To(Succeed())
	}
})

func startCluster(ctx context.Context, flags map[string]string) (harness.Cluster, error) {
	return harness.Start(ctx, local.Backend{}, harness.ClusterSpec{Kubernetes: undertest.Kubernetes(), APIServerFlags: flags})
}
