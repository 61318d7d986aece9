package safety

import (
	"context"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/repair"
)

var _ = Describe("a temporary change", Label("temporary"), func() {
	It("ends with the repair, and serves the undo", func(ctx SpecContext) {
		s := newScript(ctx)
		web, own, exempt := s.ownPodsBlocked()
		timeout := plan.Edit{Path: plan.Field("webhooks").Named(s.hook("a").Name).Field("timeoutSeconds"), From: 10, To: 5}
		s.fault("a", diagnose.WrongPath, web.is(""), exempt, patch(own, timeout), web.change("", "new"))
		before := s.read(own).Object["webhooks"]

		Expect(s.fix()).To(ended(repair.Repaired))
		Expect(s.conditions(own)).To(HaveLen(1))
		Expect(s.read(own).Object["webhooks"]).To(ConsistOf(HaveKeyWithValue("timeoutSeconds", int64(5))))

		Expect(s.undo()).To(HaveField("Changes", ContainElement(HaveField("Temporary", true))))
		Expect(s.read(own).Object["webhooks"]).To(Equal(before))
		Expect(web.pods()).To(ConsistOf(HaveField("Labels", Not(HaveKey("mode")))))
		Expect(records(s.options.StateDir)).To(BeEmpty())
	})

	It("outlives progress, but not the fix", func(ctx SpecContext) {
		s := newScript(ctx)
		web, own, exempt := s.ownPodsBlocked()
		s.fault("a", diagnose.WrongPath, web.is(""), exempt, web.change("", "half"))
		s.fault("a", diagnose.CertExpired, web.is("half"), web.change("half", "new"))
		s.fault("a", diagnose.SwappedImage, web.is("new"))

		Expect(s.fix()).To(ended(repair.Progressed, repair.Progressed))
		Expect(s.conditions(own)).To(HaveLen(1))
	})

	It("ends on an interrupt", func(ctx SpecContext) {
		s := newScript(ctx)
		web, own, exempt := s.ownPodsBlocked()
		s.fault("a", diagnose.WrongPath, always, exempt, web.change("", "new"))
		interrupted, interrupt := context.WithCancel(s.ctx)
		defer interrupt()
		s.options.Progress = func(message string) {
			if strings.HasPrefix(message, "verifying") {
				interrupt()
			}
		}

		outcome, err := repair.Fix(interrupted, shared.RESTConfig(), s.options)
		Expect(err).To(MatchError(context.Canceled))
		Expect(outcome).To(ended(repair.Unverified))
		Expect(s.conditions(own)).To(HaveLen(1))
	})

	DescribeTable("of a killed fix is taken back", func(ctx SpecContext, next func(*script)) {
		s := newScript(ctx)
		web, own, exempt := s.ownPodsBlocked()
		s.fault("a", diagnose.WrongPath, web.is(""), exempt, web.change("", "new"))
		s.killFix()
		Expect(s.conditions(own)).To(HaveLen(2))

		next(s)
		Expect(s.conditions(own)).To(HaveLen(1))
		Expect(web.rolledOut(s.ctx)).To(Succeed())
	},
		Entry("by the next fix", func(s *script) { Expect(s.fix().Findings).To(BeEmpty()) }),
		Entry("by an undo", func(s *script) { Expect(s.undo()).To(HaveField("Done", true)) }),
	)
})

// ownPodsBlocked makes a workload whose own dead hook refuses its new pods, and the
// temporary change that lets them pass.
func (s *script) ownPodsBlocked() (w web, own plan.Object, exempt plan.Change) {
	w, own = s.web(1), s.deadHook("a", "web")
	exempt = patch(own, plan.Edit{
		Path: plan.Field("webhooks").Named(s.hook("a").Name).Field("matchConditions").Named("own-pods"),
		To:   map[string]any{"name": "own-pods", "expression": `request.resource.resource != "pods"`},
	})
	exempt.Temporary = true
	return w, own, exempt
}
