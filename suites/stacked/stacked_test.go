package stacked

import (
	"flag"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/tenterhook/tenterhook/harness/harnesstest"
	"github.com/tenterhook/tenterhook/harness/local"
	"github.com/tenterhook/tenterhook/internal/undertest"
)

var (
	seed  = flag.Int64("seed", 1, "chooses the pairs of faults, and varies the fixtures")
	pairs = flag.Int("pairs", 24, "how many pairs of faults to try; 0 for all")
)

func TestStacked(t *testing.T) {
	cluster := harnesstest.Cluster(t, local.Backend{}, undertest.Kubernetes())
	// This goes first, since it counts every finding in the cluster.
	t.Run("crowd", func(t *testing.T) { testCrowd(t, cluster) })
	t.Run("pair", func(t *testing.T) { testPairs(t, cluster) })
}

// sideBySide is for work that mostly waits, of which t.Parallel would run only one
// for each core.
func sideBySide(count int, do func(n int) error) error {
	var group errgroup.Group
	group.SetLimit(24)
	for n := range count {
		group.Go(func() error { return do(n) })
	}
	return group.Wait()
}
