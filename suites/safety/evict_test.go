package safety

import (
	"net/http"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/repair"
)

var _ = Describe("eviction", Label("eviction"), func() {
	It("takes one pod at a time", func(ctx SpecContext) {
		s := newScript(ctx)
		web := s.web(3)
		web.badPods()
		var serving [][]corev1.Pod
		s.wire.around = func(_ int, send sender) (*http.Response, error) {
			serving = append(serving, web.pods())
			return send()
		}

		Expect(s.fix()).To(ended(repair.Repaired))
		Expect(s.wire.written()).To(And(HaveLen(3), HaveEach(HaveSuffix("/eviction"))))
		ready := HaveField("Status.Conditions", ContainElement(And(HaveField("Type", corev1.PodReady), HaveField("Status", corev1.ConditionTrue))))
		Expect(serving).To(HaveEach(HaveExactElements(ready, ready, ready)))
	})

	It("takes no pod in a dry run, and spares another pod of the same name", func(ctx SpecContext) {
		s := newScript(ctx)
		web := s.web(1)
		before, cure := web.pods()[0].UID, web.badPods()

		s.options.DryRun = true
		Expect(s.fix()).To(ended(repair.Planned))
		Expect(s.wire.dryRuns).To(ConsistOf(ContainSubstring("/eviction")))

		s.options.DryRun, s.options.Timeout, cure.Changes[0].Object.UID = false, brief, "an-earlier-pod"
		Expect(s.fix()).To(ended(repair.RolledBack))
		Expect(web.pods()).To(ConsistOf(HaveField("UID", before)))
	})

	It("waits for a disruption budget, and never bypasses it", func(ctx SpecContext) {
		s := newScript(ctx)
		web, a, budget := s.web(1), s.setting("a"), s.budget()
		before := web.pods()[0].UID
		web.badPods(a.change("old", "new"))

		s.options.Timeout = brief
		outcome := s.fix()
		Expect(outcome).To(ended(repair.Failed))
		Expect(outcome.Attempts[0].Detail).To(ContainSubstring("disruption budget strict"))
		Expect(web.pods()).To(ConsistOf(HaveField("UID", before)))
		Expect(a.value()).To(Equal("old"))

		s.options.Timeout = 0
		s.options.Progress = func(message string) {
			if strings.Contains(message, "disruption budget") {
				s.overwrite(budget, `{"spec": {"maxUnavailable": 1}}`)
			}
		}
		Expect(s.fix()).To(ended(repair.Repaired))
	})

	It("passes the backend's own dead hook", func(ctx SpecContext) {
		s := newScript(ctx)
		web := s.web(1)
		own := s.deadHook("a", web.pods()[0].Name)
		web.badPods()

		Expect(s.fix()).To(ended(repair.Repaired))
		Expect(s.wire.written()).To(ContainElement(HaveSuffix(own.Name)))
		Expect(s.conditions(own)).To(HaveLen(1))
	})

	It("is allowed by the shipped roles", func(ctx SpecContext) {
		s := newScript(ctx)
		s.web(1).badPods()
		user := shared.account(s.ctx, shared.role(s.ctx, rules("read", "probe", "fix")))

		Expect(repair.Fix(s.ctx, user.config, s.options)).To(ended(repair.Repaired))
	})
})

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
	Eventually(s.ctx, func() any { return s.read(budget).Object["status"] }).Should(HaveKey("observedGeneration"))
	return budget
}
