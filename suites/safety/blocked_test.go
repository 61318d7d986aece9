package safety

import (
	"context"
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/repair"
	"github.com/tenterhook/tenterhook/fixtures/kube"
)

var _ = Describe("a hook that blocks a repair", Label("blocked"), func() {
	It("is repaired first", func(ctx SpecContext) {
		s := newScript(ctx)
		a := s.setting("a")
		blocker := s.deadHook("blocker", "a")
		s.fault("a", diagnose.WrongPath, a.is("old"), a.change("old", "new"))
		cure := s.fault("blocker", diagnose.OrphanedRegistration, func() bool { return s.tryCreate("a-probe") != nil }, plan.Change{Action: plan.Delete, Object: blocker})
		s.options.Hooks = []string{s.hook("a").Object}

		cure.Needs = []plan.Need{{Flag: "allow", Value: plan.AllowDeleteRegistration}}
		outcome := s.fix()
		Expect(outcome).To(ended(repair.Failed))
		Expect(outcome.Attempts[0].Detail).To(ContainSubstring(s.hook("blocker").Name))
		Expect(s.wire.written()).To(BeEmpty())

		cure.Needs = nil
		var asked []diagnose.ID
		s.options.Confirm = func(_ context.Context, findings []diagnose.Finding) (bool, error) {
			asked = append(asked, findings[0].Cause)
			return true, nil
		}
		Expect(s.fix()).To(ended(repair.Repaired, repair.Repaired))
		Expect(asked).To(HaveExactElements(diagnose.WrongPath, diagnose.OrphanedRegistration))
		Expect(s.wire.changed()).To(HaveExactElements(HavePrefix("DELETE"), HavePrefix("PATCH")))
	})

	It("lets only that write pass, if the repair is its own", func(ctx SpecContext) {
		s := newScript(ctx)
		a, own := s.selfBlocked()
		other, err := kube.New(shared.account(s.ctx, "cluster-admin").config)
		Expect(err).NotTo(HaveOccurred())
		var otherObject, otherUser error
		s.wire.around = func(n int, send sender) (*http.Response, error) {
			if strings.HasSuffix(s.wire.writes[n-1], "/configmaps/a") && otherUser == nil {
				otherObject, otherUser = s.tryCreate("a-too"), other.Update(s.ctx, s.read(a.Object), func() error { return nil })
			}
			return send()
		}

		Expect(s.fix()).To(ended(repair.Repaired))
		Expect(otherObject).To(MatchError(ContainSubstring("failed calling webhook")))
		Expect(otherUser).To(MatchError(ContainSubstring("failed calling webhook")))
		Expect(s.conditions(own)).To(HaveLen(1))

		Expect(s.undo()).To(HaveField("Done", true))
		Expect(a.value()).To(Equal("old"))
		Expect(s.conditions(own)).To(HaveLen(1))
	})

	It("is repaired together with a hook that blocks it in turn", func(ctx SpecContext) {
		s := newScript(ctx)
		a, b := s.setting("a"), s.setting("b")
		hookA, hookB := s.deadHook("a", "b"), s.deadHook("b", "a")
		s.fault("a", diagnose.CertExpired, func() bool { return s.tryCreate("b-probe") != nil }, a.change("old", "new"), plan.Change{Action: plan.Delete, Object: hookA})
		s.fault("b", diagnose.CertExpired, b.is("old"), b.change("old", "new"))

		Expect(s.fix()).To(ended(repair.Repaired, repair.Repaired))
		Expect(s.conditions(hookB)).To(HaveLen(1))
	})

	It("is repaired before the new pods that it refuses are judged", func(ctx SpecContext) {
		s := newScript(ctx)
		web := s.web(1)
		blocker := s.deadHook("blocker", "web")
		s.fault("a", diagnose.WrongPath, web.is(""), web.change("", "new"))
		s.fault("blocker", diagnose.OrphanedRegistration, func() bool { return s.tryCreate("web") != nil }, plan.Change{Action: plan.Delete, Object: blocker})
		s.options.Hooks = []string{s.hook("a").Object}

		Expect(s.fix()).To(ended(repair.Repaired, repair.Repaired))
		Expect(s.wire.changed()).To(HaveLen(2))
		Expect(shared.client.Pods(s.ctx, s.namespace, labels.Everything())).To(ConsistOf(HaveField("Labels", HaveKey("mode"))))
	})
})
