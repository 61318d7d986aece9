package safety

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/repair"
	"github.com/tenterhook/tenterhook/scenarios"
)

func TestValueThatSeveralFindingsWouldTakeNeedsAHook(t *testing.T) {
	t.Parallel()
	// This fix is not narrowed, so it must see no other test's hooks.
	c := private(t, nil)
	one, other := breakOne(t, c, scenarios.WrongPath, 1), breakOne(t, c, scenarios.WrongPath, 2)
	var w wire
	options := one.options
	options.Hooks = nil

	one.Expect(core.Fix(one.ctx, w.to(c.RESTConfig()), options)).Error().To(MatchError(ContainSubstring("choose with --hook")))
	one.Expect(w.written()).To(BeEmpty())
	one.fix(c.RESTConfig())
	one.Expect(core.Diagnose(one.ctx, c.RESTConfig(), core.Options{})).To(
		HaveField("Findings", ConsistOf(HaveField("Hooks", ContainElement(HaveField("Object", other.stage.Hooks()[0]))))))
}

func TestConsentDoesNotExtendToAHookThatOnlyBlocks(t *testing.T) {
	t.Parallel()
	b := breakOne(t, shared, scenarios.ExpiredCert, -1)
	s := &script{WithT: b.WithT, t: t, ctx: b.ctx, namespace: b.stage.Fixture.App.Namespace}
	blocker := s.deadHook("orphan", "")
	b.options.Answers = plan.Answers{Allow: []string{plan.AllowDeleteRegistration}}

	outcome, err := core.Fix(b.ctx, shared.RESTConfig(), b.options)
	b.Expect(err).NotTo(HaveOccurred())
	b.Expect(outcome).To(ended(repair.Failed))
	b.Expect(outcome.Findings).To(ContainElement(And(HaveField("Cause", diagnose.OrphanedRegistration), HaveField("Plan.Needs", HaveLen(1)))))

	b.options.Hooks = append(b.options.Hooks, blocker.Name)
	b.fix(shared.RESTConfig())
	b.works()
}
