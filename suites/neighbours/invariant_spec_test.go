package neighbours

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenterhook/tenterhook/scenarios"
)

// These harms are over before the oracle is asked, so only its watch can see them.
var _ = Describe("the oracle", Label("cases"), func() {
	It("sees a disruption budget that was overdrawn for a moment", func(ctx SpecContext) {
		s := given(ctx, "overdrawn", scenarios.Scenario{})
		s.start(ctx)
		Expect(s.addBudget(ctx, 1)).To(Succeed())
		Expect(s.record(ctx)).To(Succeed())
		Expect(s.harms(ctx)).To(BeEmpty())

		pods, err := s.others.Pods(ctx, s.app.Namespace, labels.Everything())
		Expect(err).NotTo(HaveOccurred())
		Expect(s.others.Kill(ctx, pods...)).To(Succeed())
		s.awaitRolledOut(ctx)
		Eventually(ctx, s.harms).WithTimeout(recovery).Should(ConsistOf(ContainSubstring("disruption budget")))
	}, SpecTimeout(patience))

	It("sees a staged template that was live for a moment", func(ctx SpecContext) {
		s := given(ctx, "gone-live", scenarios.Scenario{})
		s.start(ctx)
		Expect(s.pause(ctx, true)).To(Succeed())
		Expect(s.record(ctx)).To(Succeed())
		Expect(s.harms(ctx)).To(BeEmpty())

		Expect(edit(ctx, s, s.deployment(), func(d *appsv1.Deployment) { d.Spec.Paused = false })).To(Succeed())
		s.awaitRolledOut(ctx)
		Expect(edit(ctx, s, s.deployment(), func(d *appsv1.Deployment) { unstage(&d.Spec.Template.Spec) })).To(Succeed())
		s.awaitRolledOut(ctx)
		Eventually(ctx, s.harms).WithTimeout(recovery).Should(ContainElement(ContainSubstring("staged template went live")))
	}, SpecTimeout(patience))
})
