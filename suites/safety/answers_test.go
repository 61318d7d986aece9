package safety

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/repair"
	"github.com/tenterhook/tenterhook/scenarios"
)

var _ = Describe("an answer", Label("answers"), func() {
	It("needs --hook if several findings would take it", func(ctx SpecContext) {
		// This fix is not narrowed, so it must see no other spec's hooks.
		c := private(ctx, nil)
		one, other := breakOne(ctx, c, scenarios.WrongPath), breakOne(ctx, c, scenarios.WrongPath)
		var w wire
		options := one.options
		options.Hooks = nil

		Expect(core.Fix(one.ctx, w.to(c.RESTConfig()), options)).Error().To(MatchError(ContainSubstring("choose with --hook")))
		Expect(w.written()).To(BeEmpty())
		one.fix(c.RESTConfig())
		Expect(core.Diagnose(one.ctx, c.RESTConfig(), core.Options{})).To(
			HaveField("Findings", ConsistOf(HaveField("Hooks", ContainElement(HaveField("Object", other.stage.Hooks()[0]))))))
	})

	It("does not extend to a hook that only blocks the repair", func(ctx SpecContext) {
		b := breakOne(ctx, shared, scenarios.ExpiredCert)
		s := &script{ctx: b.ctx, namespace: b.stage.Fixture.App.Namespace}
		blocker := s.deadHook("orphan", "")
		b.options.Answers = plan.Answers{Allow: []string{plan.AllowDeleteRegistration}}

		outcome, err := core.Fix(b.ctx, shared.RESTConfig(), b.options)
		Expect(err).NotTo(HaveOccurred())
		Expect(outcome).To(ended(repair.Failed))
		Expect(outcome.Findings).To(ContainElement(And(HaveField("Cause", diagnose.OrphanedRegistration), HaveField("Plan.Needs", HaveLen(1)))))

		b.options.Hooks = append(b.options.Hooks, blocker.Name)
		b.fix(shared.RESTConfig())
		b.works()
	})
})
