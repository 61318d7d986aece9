package safety

import (
	"context"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/repair"
)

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

func TestTemporaryChangeEndsWithTheRepairAndServesTheUndo(t *testing.T) {
	s := newScript(t)
	web, own, exempt := s.ownPodsBlocked()
	timeout := plan.Edit{Path: plan.Field("webhooks").Named(s.hook("a").Name).Field("timeoutSeconds"), From: 10, To: 5}
	s.fault("a", diagnose.WrongPath, web.is(""), exempt, patch(own, timeout), web.change("", "new"))
	before := s.read(own).Object["webhooks"]

	s.Expect(s.fix()).To(ended(repair.Repaired))
	s.Expect(s.conditions(own)).To(HaveLen(1))
	s.Expect(s.read(own).Object["webhooks"]).To(ConsistOf(HaveKeyWithValue("timeoutSeconds", int64(5))))

	s.Expect(s.undo()).To(HaveField("Changes", ContainElement(HaveField("Temporary", true))))
	s.Expect(s.read(own).Object["webhooks"]).To(Equal(before))
	s.Expect(web.pods()).To(ConsistOf(HaveField("Labels", Not(HaveKey("mode")))))
	s.Expect(records(s.options.StateDir)).To(BeEmpty())
}

func TestTemporaryChangeOutlivesProgressButNotTheFix(t *testing.T) {
	s := newScript(t)
	web, own, exempt := s.ownPodsBlocked()
	s.fault("a", diagnose.WrongPath, web.is(""), exempt, web.change("", "half"))
	s.fault("a", diagnose.CertExpired, web.is("half"), web.change("half", "new"))
	s.fault("a", diagnose.SwappedImage, web.is("new"))

	s.Expect(s.fix()).To(ended(repair.Progressed, repair.Progressed))
	s.Expect(s.conditions(own)).To(HaveLen(1))
}

func TestTemporaryChangeEndsOnAnInterrupt(t *testing.T) {
	s := newScript(t)
	web, own, exempt := s.ownPodsBlocked()
	s.fault("a", diagnose.WrongPath, always, exempt, web.change("", "new"))
	ctx, interrupt := context.WithCancel(s.ctx)
	defer interrupt()
	s.options.Progress = func(message string) {
		if strings.HasPrefix(message, "verifying") {
			interrupt()
		}
	}

	outcome, err := repair.Fix(ctx, shared.RESTConfig(), s.options)
	s.Expect(err).To(MatchError(context.Canceled))
	s.Expect(outcome).To(ended(repair.Unverified))
	s.Expect(s.conditions(own)).To(HaveLen(1))
}

func TestTemporaryChangeOfAKilledFixIsTakenBack(t *testing.T) {
	for name, next := range map[string]func(*script){
		"fix":  func(s *script) { s.Expect(s.fix().Findings).To(BeEmpty()) },
		"undo": func(s *script) { s.Expect(s.undo()).To(HaveField("Done", true)) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t)
			web, own, exempt := s.ownPodsBlocked()
			s.fault("a", diagnose.WrongPath, web.is(""), exempt, web.change("", "new"))
			s.options.StateDir, _ = killAfter(s.ctx, t, 1, shared.RESTConfig(), s.options.StateDir, func(ctx context.Context, config *rest.Config) {
				_, _ = repair.Fix(ctx, config, s.options)
			})
			s.Expect(s.conditions(own)).To(HaveLen(2))

			next(s)
			s.Expect(s.conditions(own)).To(HaveLen(1))
			s.Expect(web.rolledOut(s.ctx)).To(Succeed())
		})
	}
}
