package stacked

import (
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/harness/local"
	"github.com/tenterhook/tenterhook/scenarios"
)

var _ = Describe("one diagnosis of every scenario that can share a cluster", Label("crowd"), SpecPriority(1), Ordered, ContinueOnFailure, func() {
	list := slices.DeleteFunc(scenarios.All(), func(s scenarios.Scenario) bool {
		return s.Alone || len(s.APIServerFlags) > 0 || harness.Runner{Backend: local.Backend{}}.Skips(s) != ""
	})
	stages := make([]*scenarios.Stage, len(list))
	var result *diagnose.Result

	BeforeAll(func(ctx SpecContext) {
		By("starting a cluster, since every finding in it is counted")
		cluster, err := harness.Start(ctx, local.Backend{}, harness.ClusterSpec{Kubernetes: version})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(func(ctx SpecContext) error { return harness.Close(ctx, cluster) })

		By("breaking them all")
		var group errgroup.Group
		group.SetLimit(harness.SideBySide(cluster))
		for n, s := range list {
			group.Go(func() (err error) {
				// Under seed 0 most Services have the same name, which is the harder case.
				stages[n], _, err = harness.Reproduce(ctx, cluster, s, *seed-1)
				return err
			})
		}
		Expect(group.Wait()).To(Succeed())

		By("diagnosing once")
		result, err = core.Diagnose(ctx, cluster.RESTConfig(), core.Options{})
		Expect(err).NotTo(HaveOccurred())
	})

	expected := 0
	for n, s := range list {
		expected += len(s.Causes())
		It("is right about "+s.Name, func() {
			var causes []diagnose.ID
			for _, finding := range result.Findings {
				if slices.ContainsFunc(finding.Hooks, func(hook snapshot.HookRef) bool { return slices.Contains(stages[n].Hooks(), hook.Object) }) {
					GinkgoWriter.Println(finding.Summary, finding.Evidence)
					causes = append(causes, finding.Cause)
				}
			}
			Expect(causes).To(ConsistOf(s.Causes()))
		})
	}

	It("has one finding for each broken backend", func() {
		Expect(result.Findings).To(HaveLen(expected))
	})

	It("leaves nothing unchecked", func() {
		Expect(result.Incomplete()).To(BeFalse(), "unchecked: %v", result.Unchecked)
	})
})
