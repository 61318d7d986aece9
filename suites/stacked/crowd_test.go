package stacked

import (
	"slices"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/scenarios"
)

// testCrowd breaks every scenario that can share a cluster, and diagnoses once.
func testCrowd(t *testing.T, cluster harness.Cluster) {
	g := NewWithT(t)
	list := slices.DeleteFunc(scenarios.All(), func(s scenarios.Scenario) bool { return harness.Runner{Cluster: cluster}.Skips(s) != "" })
	stages := make([]*scenarios.Stage, len(list))
	g.Expect(sideBySide(len(list), func(n int) (err error) {
		// Under seed 0 most Services have the same name, which is the harder case.
		stages[n], _, err = harness.Reproduce(t.Context(), cluster, list[n], *seed-1)
		return err
	})).To(Succeed())

	result, err := core.Diagnose(t.Context(), cluster.RESTConfig(), core.Options{})
	g.Expect(err).NotTo(HaveOccurred())

	expected := 0
	for _, stage := range stages {
		expected += len(stage.Scenario.Causes())
		t.Run(stage.Scenario.Name, func(t *testing.T) {
			var causes []diagnose.ID
			for _, finding := range result.Findings {
				if slices.ContainsFunc(finding.Hooks, func(hook snapshot.HookRef) bool { return slices.Contains(stage.Hooks(), hook.Object) }) {
					t.Log(finding.Summary, finding.Evidence)
					causes = append(causes, finding.Cause)
				}
			}
			NewWithT(t).Expect(causes).To(ConsistOf(stage.Scenario.Causes()))
		})
	}
	g.Expect(result.Findings).To(HaveLen(expected), "one finding for each broken backend")
	g.Expect(result.Incomplete()).To(BeFalse(), "unchecked: %v", result.Unchecked)
}
