package specs

import (
	"context"
	"fmt"

	"github.com/onsi/ginkgo/v2"

	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/harness/internal/remote"
	"github.com/tenterhook/tenterhook/scenarios"
)

// StartCluster starts a cluster for all of Ginkgo's processes to share, and
// closes it when the suite ends. Call it as the first half of a
// SynchronizedBeforeSuite, and [JoinCluster] as the second. The version is as
// [harness.Backend.Resolve] takes it.
func StartCluster(ctx context.Context, backend harness.Backend, version string) []byte {
	ginkgo.GinkgoHelper()
	if !backend.Supports(scenarios.Disposable) {
		// It could not know what the other processes had made, so as to remove it.
		must(fmt.Errorf("processes cannot share a cluster of the %s back end; give the Runner its Backend and no Cluster", backend.Name()))
	}
	cluster, err := harness.Start(ctx, backend, harness.ClusterSpec{
		Kubernetes: version,
		Progress:   func(message string) { ginkgo.GinkgoWriter.Println(message) },
	})
	must(err)
	ginkgo.DeferCleanup(func() error { return harness.Close(ctx, cluster) })

	address, stop, err := remote.Serve(cluster)
	must(err)
	ginkgo.DeferCleanup(stop)
	return []byte(address)
}

// JoinCluster returns the cluster that [StartCluster] started. Closing it only
// ends this process's use of it.
func JoinCluster(handle []byte) harness.Cluster {
	ginkgo.GinkgoHelper()
	cluster, err := remote.Dial(string(handle))
	must(err)
	ginkgo.DeferCleanup(cluster.Close)
	return cluster
}
