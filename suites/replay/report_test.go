package replay_test

import (
	"context"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/harness/local"
	"github.com/tenterhook/tenterhook/scenarios/replay"
)

// The two captures were taken on kind, of Knative Serving's own webhook program
// and manifests (v0.48.2), with the image of a sibling swapped in: on a fresh
// install, and on an upgrade. The upstream suite takes them again.
const (
	freshKnative    = "testdata/knative-swapped.bundle"
	upgradedKnative = "testdata/knative-swapped-upgrade.bundle"
)

// These do what "tenterhook up" does, for captures whose names do not clash.
var _ = Describe("the report of a replay", Ordered, ContinueOnFailure, func() {
	var cluster harness.Cluster
	BeforeAll(func(ctx SpecContext) { cluster = startCluster(ctx) })

	report := func(ctx context.Context, snap *snapshot.Snapshot) *replay.Report {
		GinkgoHelper()
		r, err := replay.New(snap.Hooks[0].Object, snap)
		Expect(err).NotTo(HaveOccurred())
		report, err := r.Reproduce(ctx, cluster)
		Expect(err).NotTo(HaveOccurred())
		return report
	}

	It("has real Knative's very error", func(ctx SpecContext) {
		got, err := reproduce(ctx, cluster, freshKnative)
		Expect(err).NotTo(HaveOccurred())
		call := got.Errors[0]
		Expect(call.Captured).To(HaveSuffix("net-istio-webhook.knative-serving.svc.cluster.local, not webhook.knative-serving.svc"))
		Expect(call.Replayed).To(Equal(call.Captured))
		Expect(got.Same).To(BeTrue(), asJSON(got))
		Expect(got.Causes.Replayed).To(BeEquivalentTo(diagnose.SwappedImage))
		Expect(got.Caveat).To(BeEmpty())
	}, bounded)

	It("says what takes the place of servers outside the cluster", func(ctx SpecContext) {
		got := report(ctx, outsideServers())
		Expect(got.Same).To(BeTrue(), asJSON(got))
		Expect(got.Causes.Replayed).To(Equal("cert-expired, cert-name-mismatch"))
		Expect(got.Gaps).To(ContainElements(ContainSubstring("takes the place of https://hooks.invalid"), ContainSubstring("outside/alias")))
	}, bounded)

	It("does not confirm a wrong diagnosis", func(ctx SpecContext) {
		got := report(ctx, looksDeadlocked())
		Expect(got.Errors).To(HaveEach(HaveField("Same", true)))
		Expect(got.Causes.Captured).To(BeEquivalentTo(diagnose.SelfDeadlock), "this spec needs a capture that the rules get wrong")
		Expect(got.Causes.Replayed).To(BeEquivalentTo(diagnose.BackendDown))
		Expect(got.Same).To(BeFalse())
		Expect(got.Gaps).To(ContainElement(ContainSubstring("from having a pod is not in the bundle")))
	}, bounded)
})

var _ = It("the replay of real Knative is repaired, on request since it has an owner", func(ctx SpecContext) {
	s, err := replay.Scenario(upgradedKnative)
	Expect(err).NotTo(HaveOccurred())
	Expect(s.Cause).To(Equal(diagnose.SwappedImage))
	Expect(s.Cure.Answers.Set).To(And(HaveLen(1), HaveKeyWithValue(plan.SetImage, Not(BeEmpty()))))
	results, err := runner.Run(ctx, s)
	Expect(err).NotTo(HaveOccurred())
	expectPassed(results[0])
})

// BenchmarkKnative is what "tenterhook up" does: from the file to the report,
// with the start of the cluster.
func BenchmarkKnative(b *testing.B) {
	g := NewWithT(b)
	for b.Loop() {
		cluster, err := harness.Start(b.Context(), local.Backend{}, harness.ClusterSpec{})
		g.Expect(err).NotTo(HaveOccurred())
		report, err := reproduce(b.Context(), cluster, freshKnative)
		b.StopTimer()
		g.Expect(harness.Close(b.Context(), cluster)).To(Succeed())
		g.Expect(report, err).To(HaveField("Same", true))
		b.StartTimer()
	}
}

func reproduce(ctx context.Context, cluster harness.Cluster, path string) (*replay.Report, error) {
	r, err := replay.Open(path)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, harness.DefaultTimeout)
	defer cancel()
	return r.Reproduce(ctx, cluster)
}
