package stacked

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/repair"
	"github.com/tenterhook/tenterhook/fixtures/server"
	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/internal/report"
	"github.com/tenterhook/tenterhook/scenarios"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

var _ = Describe("one fix cures two faults of one backend:", Label("pairs"), func() {
	sample := allPairs()
	rand.New(rand.NewPCG(uint64(*seed), 0)).Shuffle(len(sample), func(i, j int) { sample[i], sample[j] = sample[j], sample[i] })
	if *pairs > 0 {
		sample = sample[:min(*pairs, len(sample))]
	}
	for n, p := range sample {
		It(p[0].Name+" and "+p[1].Name, func(ctx SpecContext) {
			By("injecting both")
			stage, _, err := harness.Reproduce(ctx, shared, p.scenario(fmt.Sprint("pair-", n)), *seed)
			Expect(err).NotTo(HaveOccurred())

			By("fixing")
			options := core.Options{Hooks: stage.Hooks(), Answers: p.answers(stage)}
			outcome, err := core.Fix(ctx, shared.RESTConfig(), core.FixOptions{Options: options, Settings: repair.Settings{StateDir: GinkgoT().TempDir()}})
			Expect(err).NotTo(HaveOccurred())
			for _, attempt := range outcome.Attempts {
				GinkgoWriter.Println(attempt.Finding.Cause, attempt.Status, attempt.Finding.Plan.Summary, attempt.Detail)
			}
			left := func() string { return "fix left this:\n" + report.Text{}.Result(&outcome.Result) }
			Expect(outcome.Findings).To(BeEmpty(), left)
			Expect(outcome.Unproven()).To(BeFalse(), left)

			By("verifying that the hooks work")
			bounded, cancel := context.WithTimeout(ctx, harness.DefaultTimeout)
			defer cancel()
			Expect(stage.Verify(bounded)).To(Succeed())
		})
	}
})

type pair [2]faults.Fault

func allPairs() []pair {
	// Deleting pods, as most faults do, cures a certificate that was not reloaded.
	list := slices.DeleteFunc(faults.All(), func(f faults.Fault) bool { return f.Cause == "" || f.Cause == diagnose.CertNotReloaded })
	var all []pair
	for n, first := range list {
		for _, second := range list[n+1:] {
			if faults.Stacks(first, second) {
				all = append(all, pair{first, second})
			}
		}
	}
	return all
}

func (p pair) has(cause diagnose.ID) bool { return p[0].Cause == cause || p[1].Cause == cause }

func (p pair) scenario(name string) scenarios.Scenario {
	s := scenarios.Scenario{
		Name:  name,
		Break: scenarios.Inject(p[:]...),
		Cause: p[0].Cause,
		// Which error comes first is not what is tested here.
		Symptoms: []scenarios.Symptom{{Text: "failed calling webhook"}},
	}
	stuck := func(in scenarios.Source, text string) {
		s.Stuck, s.Symptoms = true, append(s.Symptoms, scenarios.Symptom{In: in, Text: text})
	}
	switch {
	case p.has(diagnose.BackendDown):
	case p.has(diagnose.SelfDeadlock):
		stuck(scenarios.Event, "FailedCreate")
	case p.has(diagnose.CertSecretMissing):
		stuck(scenarios.Event, "FailedMount")
	case p.has(diagnose.CertSecretInvalid):
		stuck(scenarios.CrashLog, "tls: ")
	}
	return s
}

// answers gives only what the cluster cannot tell: the path, and the Service once
// a second fault keeps its certificate from proving it the right one.
func (p pair) answers(stage *scenarios.Stage) plan.Answers {
	set := map[string]string{}
	if p.has(diagnose.WrongPath) {
		set[plan.SetPath] = server.ValidatePath
	}
	if app := stage.Fixture.App; p.has(diagnose.WrongServiceRef) {
		set[plan.SetService] = app.Namespace + "/" + app.Service
	}
	return plan.Answers{Set: set, Warnings: p.has(diagnose.CertExpiring)}
}
