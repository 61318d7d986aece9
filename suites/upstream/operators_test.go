package upstream

import (
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/harness/harnesstest"
	"github.com/tenterhook/tenterhook/harness/kind"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

var tried = []faults.Fault{
	faults.SecretDeleted, faults.SecretBlanked, faults.WrongCAInSecret,
	faults.WrongSelector, faults.WrongTargetPort, faults.ScaledToZero, faults.SelfDeadlock,
}

func TestOperators(t *testing.T) {
	webhook, sibling, manager := program(t, "webhook"), program(t, "sibling"), program(t, "kueue")
	cluster := harnesstest.Cluster(t, kind.Backend{}, "").(*kind.Cluster)

	t.Run("side by side", func(t *testing.T) {
		t.Run("Knative", func(t *testing.T) {
			t.Parallel()
			load(t, cluster, knativeImage, "/webhook", webhook)
			load(t, cluster, siblingImage, "/webhook", sibling)
			k := installKnative(t, cluster)
			k.step(t, "swapped-on-install", k.swappedOnInstall)
			k.override(t, knativeImage)
			k.step(t, "healthy", k.healthy)
			k.step(t, "swapped-on-upgrade", k.swappedOnUpgrade)
			k.survive(t, faults.SecretBlanked)
		})
		t.Run("Kueue", func(t *testing.T) {
			t.Parallel()
			load(t, cluster, kueueImage, "/manager", manager)
			k := installKueue(t, cluster)
			k.step(t, "healthy", k.healthy)
			k.survive(t, faults.SecretBlanked, faults.WrongCAInSecret)
		})
	})
	if t.Failed() {
		return
	}
	g := NewWithT(t)
	result, err := core.Diagnose(t.Context(), cluster.RESTConfig(), core.Options{})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(result.Findings).To(BeEmpty())
	g.Expect(result.Incomplete()).To(BeFalse())
}

func (o *operator) healthy(t *testing.T) {
	o.awaitHealthy(t)
	NewWithT(t).Expect(o.fix(t, plan.Answers{}).Attempts).To(BeEmpty())
	o.expectDocumented(t, "none", "", "healthy")
}

// survive injects each fault in turn. The operator gets over some by itself, and
// fix has to cure the rest.
func (o *operator) survive(t *testing.T, heals ...faults.Fault) {
	for _, fault := range tried {
		o.step(t, fault.Name, func(t *testing.T) {
			g := NewWithT(t)
			o.awaitHealthy(t)
			registered := len(o.Hooks)
			g.Expect(fault.Inject(t.Context(), o.client, &o.Target)).To(Succeed())

			if slices.ContainsFunc(heals, func(f faults.Fault) bool { return f.Name == fault.Name }) {
				o.awaitHealthy(t)
				o.expectDocumented(t, fault.Name, "", "self-healed")
				return
			}
			o.awaitFailure(t, "failed calling webhook")
			finding := o.awaitCauses(t, fault.Cause).Findings[0]
			if fault.Name == faults.ScaledToZero.Name && o.ownedBy != "" {
				g.Expect(finding.Plan.Next).To(ContainSubstring(o.ownedBy))
				g.Expect(o.fix(t, plan.Answers{}).Changed()).To(BeFalse())
				_, err := o.client.AppsV1().Deployments(o.Namespace).Patch(t.Context(), o.Workload, types.MergePatchType, []byte(`{"spec":{"replicas":1}}`), metav1.PatchOptions{})
				g.Expect(err).NotTo(HaveOccurred())
				o.awaitHealthy(t)
				o.expectDocumented(t, fault.Name, fault.Cause, "by hand")
				return
			}
			g.Expect(o.cure(t, plan.Answers{}).Issue).To(BeNil(), "the operator issues its own certificates")
			o.expectDocumented(t, fault.Name, fault.Cause, "repaired")

			for _, added := range o.Hooks[registered:] {
				g.Expect(o.client.Delete(t.Context(), kube.Named(added.Kind, "", added.Name))).To(Succeed())
			}
			o.Hooks = o.Hooks[:registered]
		})
	}
}
