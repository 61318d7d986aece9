// Package harnesstest runs scenarios from plain go test.
//
//	func TestWebhooks(t *testing.T) {
//		harnesstest.Run(t, harness.Runner{Backend: local.Backend{}}, scenarios.All()...)
//	}
package harnesstest

import (
	"sync"
	"testing"

	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/harness/internal/batch"
	"github.com/tenterhook/tenterhook/scenarios"
)

// Run makes a subtest of each scenario, and runs side by side those that -run and
// -skip select. It returns when they have ended and their clusters are gone.
func Run(t *testing.T, runner harness.Runner, list ...scenarios.Scenario) {
	t.Helper()
	// Only t.Run knows which subtests are selected, so each waits inside it until
	// all are known. t.Parallel would have them outlive the caller's defers.
	var (
		selected []scenarios.Scenario
		run      *batch.Batch
		started  = make(chan struct{})
		subtests sync.WaitGroup
	)
	for _, s := range list {
		decided := make(chan bool, 2)
		subtests.Go(func() {
			t.Run(s.Name, func(t *testing.T) {
				decided <- true
				<-started
				result, err := run.Result(t.Context(), s.Name)
				if err != nil {
					t.Fatal(err)
				}
				Assert(t, result)
			})
			decided <- false
		})
		if <-decided {
			selected = append(selected, s)
		}
	}
	if len(selected) == 0 {
		return
	}
	run = batch.Start(t.Context(), runner, selected...)
	close(started)
	subtests.Wait()
	if err := run.Wait(); err != nil {
		t.Error(err)
	}
}

// Assert passes, fails or skips a test as a result says, and logs its story.
func Assert(t testing.TB, result harness.Result) {
	t.Helper()
	switch result.Status {
	case harness.Passed:
		t.Log("\n" + result.String())
	case harness.Skipped:
		t.Skip(result.Reason)
	default:
		t.Fatal("\n" + result.String())
	}
}

// Cluster starts a cluster that is closed when the test ends. The version is as
// [harness.Backend.Resolve] takes it.
func Cluster(t testing.TB, backend harness.Backend, version string) harness.Cluster {
	t.Helper()
	cluster, err := harness.Start(t.Context(), backend, harness.ClusterSpec{Kubernetes: version})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := harness.Close(t.Context(), cluster); err != nil {
			t.Error(err)
		}
	})
	return cluster
}
