package replay_test

import (
	"context"
	"strings"
	"testing"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/harness/harnesstest"
	"github.com/tenterhook/tenterhook/harness/local"
	"github.com/tenterhook/tenterhook/scenarios/replay"
	"github.com/tenterhook/tenterhook/suites/internal/setting"
)

// The two captures were taken on kind, of Knative Serving's own webhook program
// and manifests (v0.48.2), with the image of a sibling swapped in: on a fresh
// install, and on an upgrade. The upstream suite takes them again.
const (
	freshKnative    = "testdata/knative-swapped.bundle"
	upgradedKnative = "testdata/knative-swapped-upgrade.bundle"
)

// TestReproduce does what "tenterhook up" does, for captures whose names do not clash.
func TestReproduce(t *testing.T) {
	runner := setting.Runner(t)
	cluster := harnesstest.Cluster(t, runner.Backend, runner.Kubernetes)
	t.Run("real Knative", func(t *testing.T) { testKnative(t, cluster) })
	t.Run("servers outside the cluster", func(t *testing.T) { testOutside(t, cluster) })
}

func testKnative(t *testing.T, cluster harness.Cluster) {
	report := reproduce(t, cluster, freshKnative)

	call := report.Errors[0]
	if !strings.HasSuffix(call.Captured, "net-istio-webhook.knative-serving.svc.cluster.local, not webhook.knative-serving.svc") {
		t.Errorf("the captured error is %q", call.Captured)
	}
	if call.Replayed != call.Captured {
		t.Errorf("captured: %s\nreplayed: %s", call.Captured, call.Replayed)
	}
	if !report.Same || report.Causes.Replayed != string(diagnose.SwappedImage) {
		t.Errorf("got %+v", report)
	}
}

func TestKnativeIsRepaired(t *testing.T) {
	s, err := replay.Scenario(upgradedKnative)
	must(t, err)
	if s.Cause != diagnose.SwappedImage || len(s.Cure.Answers.Set) != 1 || s.Cure.Answers.Set[plan.SetImage] == "" {
		t.Fatalf("got %s with the cure %+v, want a swapped image that, having an owner, is set only on request", s.Cause, s.Cure)
	}
	harnesstest.Run(t, setting.Runner(t), s)
}

// BenchmarkKnative is what "tenterhook up" does: from the file to the report,
// with the start of the cluster.
func BenchmarkKnative(b *testing.B) {
	for b.Loop() {
		cluster, err := harness.Start(b.Context(), local.Backend{}, harness.ClusterSpec{})
		must(b, err)
		same := reproduce(b, cluster, freshKnative).Same
		b.StopTimer()
		must(b, harness.Close(b.Context(), cluster))
		if !same {
			b.Fatal("the replay differs")
		}
		b.StartTimer()
	}
}

func reproduce(t testing.TB, cluster harness.Cluster, path string) *replay.Report {
	t.Helper()
	r, err := replay.Open(path)
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), harness.DefaultTimeout)
	defer cancel()
	report, err := r.Reproduce(ctx, cluster)
	must(t, err)
	return report
}
