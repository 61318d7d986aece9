package safety

import (
	"context"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/repair"
	"github.com/tenterhook/tenterhook/fixtures/kube"
)

var _ = Describe("fix", Label("rollback"), func() {
	// Only a pod that gives no sign is waited for to the end.
	DescribeTable("takes back a repair whose pods cannot start", func(ctx SpecContext, edit plan.Edit, timeout time.Duration, why string) {
		s := newScript(ctx)
		web := s.web(1)
		s.fault("a", diagnose.WrongPath, web.is(""), web.spoil(edit))
		s.options.Timeout = timeout

		outcome := s.fix()
		Expect(outcome).To(ended(repair.RolledBack))
		Expect(outcome.Attempts[0].Detail).To(And(HavePrefix("the new pods cannot start"), ContainSubstring(why)))
		web.isAsAtFirst()
	},
		Entry("for want of an image", noImage, 2*patience, "ImagePull"),
		Entry("since they crash", crash, 2*patience, "keeps exiting"),
		Entry("since they are refused", plan.Edit{Path: podSpec.Field("priorityClassName"), To: "absent"}, 2*patience, "PriorityClass"),
		Entry("and give no sign", plan.Edit{Path: podSpec.Field("schedulerName"), Unread: true, To: "absent"}, brief, "to roll out"),
	)

	It("lets the old pods back before it ends a temporary change", func(ctx SpecContext) {
		s := newScript(ctx)
		web, own, exempt := s.ownPodsBlocked()
		s.overwrite(web.Object, `{"spec": {"strategy": {"type": "Recreate", "rollingUpdate": null}}}`)
		s.fault("a", diagnose.WrongPath, web.is(""), exempt, web.spoil(noImage))

		Expect(s.fix()).To(ended(repair.RolledBack))
		Expect(s.conditions(own)).To(HaveLen(1))
		web.isAsAtFirst()
	})

	Context("when the new pods cannot start, and a second cause is found", func() {
		twoCauses := func(ctx context.Context, edits ...plan.Edit) (*script, web) {
			s := newScript(ctx)
			web := s.web(1)
			second := web.change("new", "newer")
			second.Edits = append(second.Edits, edits...)
			s.fault("a", diagnose.WrongPath, web.is(""), web.spoil(crash))
			s.fault("a", diagnose.CertSecretInvalid, web.is("new"), second)
			return s, web
		}

		It("keeps both repairs if the second helps", func(ctx SpecContext) {
			s, _ := twoCauses(ctx, plan.Edit{Path: crash.Path, Unread: true, To: []string{"--plain-http"}})
			Expect(s.fix()).To(ended(repair.Progressed, repair.Repaired))
		})

		It("takes back both if it does not", func(ctx SpecContext) {
			s, web := twoCauses(ctx)
			Expect(s.fix()).To(And(ended(repair.RolledBack, repair.RolledBack), HaveField("Findings", ConsistOf(HaveField("Cause", diagnose.WrongPath)))))
			web.isAsAtFirst()
		})
	})

	It("stops evicting at a successor that cannot start", func(ctx SpecContext) {
		s := newScript(ctx)
		web := s.web(2)
		s.create("{apiVersion: v1, kind: ResourceQuota, metadata: {namespace: NS, name: none}, spec: {hard: {pods: 0}}}")
		quota := plan.Object{APIVersion: "v1", Kind: "ResourceQuota", Namespace: s.namespace, Name: "none"}
		_, err := shared.client.Dynamic.Resource(quota.Resource()).Namespace(s.namespace).
			Patch(s.ctx, quota.Name, types.MergePatchType, []byte(`{"status": {"hard": {"pods": "0"}, "used": {"pods": "2"}}}`), metav1.PatchOptions{}, "status")
		Expect(err).NotTo(HaveOccurred())
		Eventually(s.ctx, func() error {
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: "probe"}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "a", Image: "a"}}}}
			_, err := shared.client.DryRun(s.ctx, pod)
			return err
		}).Should(MatchError(ContainSubstring("exceeded quota")))
		web.badPods()
		s.options.Timeout = brief

		Expect(s.fix()).To(ended(repair.RolledBack))
		Expect(s.wire.written()).To(HaveLen(1))
	})

	It("takes back a repair that breaks a watched hook", func(ctx SpecContext) {
		s := newScript(ctx)
		a := s.setting("a")
		watched := []string{s.hook("b").Object, s.hook("c").Object}
		s.fault("a", diagnose.WrongPath, a.is("old"), a.change("old", "new")).Watch = watched
		s.fault("b", diagnose.CABundleStale, a.is("new"))
		s.fault("c", diagnose.CABundleStale, always)

		outcome := s.fix()
		Expect(outcome).To(ended(repair.RolledBack))
		Expect(outcome.Attempts[0].Detail).To(ContainSubstring(s.hook("b").Name + " worked before"))
		Expect(a.value()).To(Equal("old"))

		s.faults[0].Plan.Watch = watched[1:]
		Expect(s.fix()).To(ended(repair.Repaired), "a hook that failed all along was blamed on the repair")
	})

	DescribeTable("puts back a Secret that its owner does not fill", func(ctx SpecContext, action plan.Action, edits []plan.Edit) {
		s := newScript(ctx)
		web, secret := s.web(1), s.secret("spoilt")
		s.fault("a", diagnose.CertExpired, always, plan.Change{Action: action, Object: secret, Edits: edits}, web.change("", "new"))
		s.options.Timeout = 2 * patience

		outcome := s.fix()
		Expect(outcome).To(ended(repair.RolledBack))
		Expect(outcome.Attempts[0].Detail).To(ContainSubstring("issued no new certificate"))
		Expect(s.text(secret, "data", "key")).To(Equal(encoded("spoilt")))
		web.isAsAtFirst()
		if action == plan.Delete {
			Expect(s.wire.written()).NotTo(ContainElement(ContainSubstring("/deployments/")))
		}
	},
		Entry("after emptying it", plan.Patch, []plan.Edit{{Path: plan.Field("data", "key"), Unread: true}}),
		Entry("after deleting it", plan.Delete, nil),
	)

	It("lets an owner fill its Secret before it restarts pods", func(ctx SpecContext) {
		s := newScript(ctx)
		web, secret := s.web(1), s.secret("spoilt")
		s.fault("a", diagnose.CertExpired, web.is(""), patch(secret, plan.Edit{Path: plan.Field("data", "key"), Unread: true}), web.change("", "new"))
		s.options.Progress = func(message string) {
			if strings.HasPrefix(message, "waiting for the owner") && web.is("")() {
				s.overwrite(secret, `{"stringData": {"key": "reissued"}}`)
			}
		}

		Expect(s.fix()).To(ended(repair.Repaired))
	})

	It("keeps a repair that turns an error into a warning", func(ctx SpecContext) {
		s := newScript(ctx)
		a := s.setting("a")
		s.fault("a", diagnose.CABundleStale, a.is("old"), a.change("old", "new"))
		s.fault("a", diagnose.CABundleStale, a.is("new"), a.change("new", "newer")).Needs = []plan.Need{{Flag: "warnings"}}
		s.faults[1].Severity = diagnose.Warning

		outcome := s.fix()
		Expect(outcome).To(ended(repair.Repaired))
		Expect(outcome.Faulty()).To(BeFalse())
		Expect(a.value()).To(Equal("new"))
	})
})

var (
	podSpec   = plan.Field("spec", "template", "spec")
	container = podSpec.Field("containers").Named("main")
	noImage   = plan.Edit{Path: container.Field("image"), Unread: true, To: "tenterhook.local/absent:dev"}
	crash     = plan.Edit{Path: container.Field("args"), Unread: true, To: []string{"--no-such-flag"}}
)

// spoil changes the mode, and with it something that keeps the pods from starting.
func (w web) spoil(edit plan.Edit) plan.Change {
	change := w.change("", "new")
	change.Edits = append(change.Edits, edit)
	return change
}

func (w web) isAsAtFirst() {
	GinkgoHelper()
	Expect(w.is("")()).To(BeTrue())
	Expect(kube.Await(w.s.ctx, w.rolledOut)).To(Succeed())
}
