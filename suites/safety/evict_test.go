package safety

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/repair"
)

// badPods adds a fault that lasts while one of the present pods does, and whose
// plan ends by evicting them.
func (w web) badPods(first ...plan.Change) *plan.Plan {
	bad := w.pods()
	for _, pod := range bad {
		first = append(first, plan.Change{Action: plan.Evict, Object: plan.Object{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}})
	}
	return w.s.fault("a", diagnose.CertExpired, func() bool {
		return slices.ContainsFunc(w.pods(), func(pod corev1.Pod) bool {
			return slices.ContainsFunc(bad, func(b corev1.Pod) bool { return b.UID == pod.UID })
		})
	}, first...)
}

// budget lets no pod be evicted.
func (s *script) budget() plan.Object {
	s.create("{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {namespace: NS, name: strict}, spec: {maxUnavailable: 0, selector: {}}}")
	budget := plan.Object{APIVersion: "policy/v1", Kind: "PodDisruptionBudget", Namespace: s.namespace, Name: "strict"}
	s.Eventually(s.ctx, func() any { return s.read(budget).Object["status"] }).Should(HaveKey("observedGeneration"))
	return budget
}

func TestPodsAreEvictedOneAtATime(t *testing.T) {
	s := newScript(t)
	web := s.web(3)
	web.badPods()
	var serving [][]corev1.Pod
	s.wire.around = func(_ int, send sender) (*http.Response, error) {
		serving = append(serving, web.pods())
		return send()
	}

	s.Expect(s.fix()).To(ended(repair.Repaired))
	s.Expect(s.wire.written()).To(And(HaveLen(3), HaveEach(HaveSuffix("/eviction"))))
	ready := HaveField("Status.Conditions", ContainElement(And(HaveField("Type", corev1.PodReady), HaveField("Status", corev1.ConditionTrue))))
	s.Expect(serving).To(HaveEach(HaveExactElements(ready, ready, ready)))
}

func TestDryRunEvictsNothingAndAnotherPodOfTheNameIsSpared(t *testing.T) {
	s := newScript(t)
	web := s.web(1)
	before, cure := web.pods()[0].UID, web.badPods()

	s.options.DryRun = true
	s.Expect(s.fix()).To(ended(repair.Planned))
	s.Expect(s.wire.dryRuns).To(ConsistOf(ContainSubstring("/eviction")))

	s.options.DryRun, s.options.Timeout, cure.Changes[0].Object.UID = false, brief, "an-earlier-pod"
	s.Expect(s.fix()).To(ended(repair.RolledBack))
	s.Expect(web.pods()).To(ConsistOf(HaveField("UID", before)))
}

func TestDisruptionBudgetIsWaitedForAndNeverBypassed(t *testing.T) {
	s := newScript(t)
	web, a, budget := s.web(1), s.setting("a"), s.budget()
	before := web.pods()[0].UID
	web.badPods(a.change("old", "new"))

	s.options.Timeout = brief
	outcome := s.fix()
	s.Expect(outcome).To(ended(repair.Failed))
	s.Expect(outcome.Attempts[0].Detail).To(ContainSubstring("disruption budget strict"))
	s.Expect(web.pods()).To(ConsistOf(HaveField("UID", before)))
	s.Expect(a.value()).To(Equal("old"))

	s.options.Timeout = 0
	s.options.Progress = func(message string) {
		if strings.Contains(message, "disruption budget") {
			s.overwrite(budget, `{"spec": {"maxUnavailable": 1}}`)
		}
	}
	s.Expect(s.fix()).To(ended(repair.Repaired))
}

func TestEvictionPassesTheBackendsOwnDeadHook(t *testing.T) {
	s := newScript(t)
	web := s.web(1)
	own := s.deadHook("a", web.pods()[0].Name)
	web.badPods()

	s.Expect(s.fix()).To(ended(repair.Repaired))
	s.Expect(s.wire.written()).To(ContainElement(HaveSuffix(own.Name)))
	s.Expect(s.conditions(own)).To(HaveLen(1))
}

func TestShippedRolesAllowAnEviction(t *testing.T) {
	s := newScript(t)
	s.web(1).badPods()
	user := shared.account(s.ctx, s.WithT, shared.role(s.ctx, s.WithT, rules(s.WithT, "read", "probe", "fix")))

	s.Expect(repair.Fix(s.ctx, user.config, s.options)).To(ended(repair.Repaired))
}
