package suites_test

import (
	"slices"
	"strings"
	"sync"

	. "github.com/onsi/gomega"

	"github.com/tenterhook/tenterhook/core/explain"
	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/scenarios"
)

// results holds each scenario's harness.Result by its name.
var results sync.Map

func keepResult(result harness.Result) { results.Store(result.Scenario, result) }

// expectExplained pastes what the cluster said in a scenario into explain, which
// must recognise it and list the scenario's cause.
func expectExplained(name string) {
	kept, ran := results.Load(name)
	if !ran || kept.(harness.Result).Symptom == "" {
		return
	}
	seen := kept.(harness.Result).Symptom
	all := scenarios.All()
	scenario := all[slices.IndexFunc(all, func(s scenarios.Scenario) bool { return s.Name == name })]

	explained, err := explain.Read(strings.NewReader(seen))
	Expect(err).NotTo(HaveOccurred())
	if seen == fixtures.ErrAdmitted.Error() {
		// A hook that is never called gives no error. These words are our own.
		Expect(explained.Matches).To(BeEmpty())
		return
	}
	Expect(explained.Matches).To(HaveLen(1), "explain on: %s", seen)
	if want := scenario.Symptoms[0].ID; want != "" {
		Expect(explained.Matches[0].Symptom).To(Equal(want), "explain on: %s", seen)
	}
	Expect(explained.Matches[0].Causes).To(ContainElement(scenario.Cause), "explain on: %s", seen)
}
