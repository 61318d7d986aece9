package safety

import (
	"context"
	"net/http"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/repair"
	"github.com/tenterhook/tenterhook/fixtures/kube"
)

func TestHookThatBlocksARepairIsRepairedFirst(t *testing.T) {
	s := newScript(t)
	a := s.setting("a")
	blocker := s.deadHook("blocker", "a")
	s.fault("a", diagnose.WrongPath, a.is("old"), a.change("old", "new"))
	cure := s.fault("blocker", diagnose.OrphanedRegistration, func() bool { return s.tryCreate("a-probe") != nil }, plan.Change{Action: plan.Delete, Object: blocker})
	s.options.Hooks = []string{s.hook("a").Object}

	cure.Needs = []plan.Need{{Flag: "allow", Value: plan.AllowDeleteRegistration}}
	outcome := s.fix()
	s.Expect(outcome).To(ended(repair.Failed))
	s.Expect(outcome.Attempts[0].Detail).To(ContainSubstring(s.hook("blocker").Name))
	s.Expect(s.wire.written()).To(BeEmpty())

	cure.Needs = nil
	var asked []diagnose.ID
	s.options.Confirm = func(_ context.Context, findings []diagnose.Finding) (bool, error) {
		asked = append(asked, findings[0].Cause)
		return true, nil
	}
	s.Expect(s.fix()).To(ended(repair.Repaired, repair.Repaired))
	s.Expect(asked).To(HaveExactElements(diagnose.WrongPath, diagnose.OrphanedRegistration))
	s.Expect(s.wire.changed()).To(HaveExactElements(HavePrefix("DELETE"), HavePrefix("PATCH")))
}

func TestHookThatBlocksItsOwnRepairLetsOnlyThatWritePass(t *testing.T) {
	s := newScript(t)
	a, own := s.selfBlocked()
	other, err := kube.New(shared.account(s.ctx, s.WithT, "cluster-admin").config)
	s.Expect(err).NotTo(HaveOccurred())
	var otherObject, otherUser error
	s.wire.around = func(n int, send sender) (*http.Response, error) {
		if strings.HasSuffix(s.wire.writes[n-1], "/configmaps/a") && otherUser == nil {
			otherObject, otherUser = s.tryCreate("a-too"), other.Update(s.ctx, s.read(a.Object), func() error { return nil })
		}
		return send()
	}

	s.Expect(s.fix()).To(ended(repair.Repaired))
	s.Expect(otherObject).To(MatchError(ContainSubstring("failed calling webhook")))
	s.Expect(otherUser).To(MatchError(ContainSubstring("failed calling webhook")))
	s.Expect(s.conditions(own)).To(HaveLen(1))

	s.Expect(s.undo()).To(HaveField("Done", true))
	s.Expect(a.value()).To(Equal("old"))
	s.Expect(s.conditions(own)).To(HaveLen(1))
}

func TestHooksThatBlockEachOtherAreBothRepaired(t *testing.T) {
	s := newScript(t)
	a, b := s.setting("a"), s.setting("b")
	hookA, hookB := s.deadHook("a", "b"), s.deadHook("b", "a")
	s.fault("a", diagnose.CertExpired, func() bool { return s.tryCreate("b-probe") != nil }, a.change("old", "new"), plan.Change{Action: plan.Delete, Object: hookA})
	s.fault("b", diagnose.CertExpired, b.is("old"), b.change("old", "new"))

	s.Expect(s.fix()).To(ended(repair.Repaired, repair.Repaired))
	s.Expect(s.conditions(hookB)).To(HaveLen(1))
}

func TestHookThatRefusesTheNewPodsIsRepairedBeforeTheyAreJudged(t *testing.T) {
	s := newScript(t)
	web := s.web(1)
	blocker := s.deadHook("blocker", "web")
	s.fault("a", diagnose.WrongPath, web.is(""), web.change("", "new"))
	s.fault("blocker", diagnose.OrphanedRegistration, func() bool { return s.tryCreate("web") != nil }, plan.Change{Action: plan.Delete, Object: blocker})
	s.options.Hooks = []string{s.hook("a").Object}

	s.Expect(s.fix()).To(ended(repair.Repaired, repair.Repaired))
	s.Expect(s.wire.changed()).To(HaveLen(2))
	s.Expect(shared.client.Pods(s.ctx, s.namespace, labels.Everything())).To(ConsistOf(HaveField("Labels", HaveKey("mode"))))
}
