package safety

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/repair"
	"github.com/tenterhook/tenterhook/fixtures/kube"
)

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
	w.s.t.Helper()
	w.s.Expect(w.is("")()).To(BeTrue())
	w.s.Expect(kube.Await(w.s.ctx, w.rolledOut)).To(Succeed())
}

func TestRepairWhosePodsCannotStartIsTakenBack(t *testing.T) {
	t.Parallel()
	for why, edit := range map[string]plan.Edit{
		"ImagePull":     noImage,
		"keeps exiting": crash,
		"PriorityClass": {Path: podSpec.Field("priorityClassName"), To: "absent"},
		"to roll out":   {Path: podSpec.Field("schedulerName"), Unread: true, To: "absent"},
	} {
		t.Run(why, func(t *testing.T) {
			s := newScript(t)
			web := s.web(1)
			s.fault("a", diagnose.WrongPath, web.is(""), web.spoil(edit))
			// Only a pod that gives no sign is waited for to the end.
			if s.options.Timeout = 2 * patience; why == "to roll out" {
				s.options.Timeout = brief
			}

			outcome := s.fix()
			s.Expect(outcome).To(ended(repair.RolledBack))
			s.Expect(outcome.Attempts[0].Detail).To(And(HavePrefix("the new pods cannot start"), ContainSubstring(why)))
			web.isAsAtFirst()
		})
	}
}

func TestRollbackLetsTheOldPodsBackBeforeATemporaryChangeEnds(t *testing.T) {
	s := newScript(t)
	web, own, exempt := s.ownPodsBlocked()
	s.overwrite(web.Object, `{"spec": {"strategy": {"type": "Recreate", "rollingUpdate": null}}}`)
	s.fault("a", diagnose.WrongPath, web.is(""), exempt, web.spoil(noImage))

	s.Expect(s.fix()).To(ended(repair.RolledBack))
	s.Expect(s.conditions(own)).To(HaveLen(1))
	web.isAsAtFirst()
}

func TestPodsThatCannotStartWaitForTheRepairOfASecondCause(t *testing.T) {
	t.Parallel()
	for name, helps := range map[string]bool{"which helps": true, "which does not": false} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t)
			web := s.web(1)
			second := web.change("new", "newer")
			if helps {
				second.Edits = append(second.Edits, plan.Edit{Path: crash.Path, Unread: true, To: []string{"--plain-http"}})
			}
			s.fault("a", diagnose.WrongPath, web.is(""), web.spoil(crash))
			s.fault("a", diagnose.CertSecretInvalid, web.is("new"), second)

			if helps {
				s.Expect(s.fix()).To(ended(repair.Progressed, repair.Repaired))
				return
			}
			s.Expect(s.fix()).To(And(ended(repair.RolledBack, repair.RolledBack), HaveField("Findings", ConsistOf(HaveField("Cause", diagnose.WrongPath)))))
			web.isAsAtFirst()
		})
	}
}

func TestEvictionsStopAtASuccessorThatCannotStart(t *testing.T) {
	s := newScript(t)
	web := s.web(2)
	s.create("{apiVersion: v1, kind: ResourceQuota, metadata: {namespace: NS, name: none}, spec: {hard: {pods: 0}}}")
	quota := plan.Object{APIVersion: "v1", Kind: "ResourceQuota", Namespace: s.namespace, Name: "none"}
	_, err := shared.client.Dynamic.Resource(quota.Resource()).Namespace(s.namespace).
		Patch(s.ctx, quota.Name, types.MergePatchType, []byte(`{"status": {"hard": {"pods": "0"}, "used": {"pods": "2"}}}`), metav1.PatchOptions{}, "status")
	s.Expect(err).NotTo(HaveOccurred())
	s.Eventually(s.ctx, func() error {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: "probe"}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "a", Image: "a"}}}}
		_, err := shared.client.DryRun(s.ctx, pod)
		return err
	}).Should(MatchError(ContainSubstring("exceeded quota")))
	web.badPods()
	s.options.Timeout = brief

	s.Expect(s.fix()).To(ended(repair.RolledBack))
	s.Expect(s.wire.written()).To(HaveLen(1))
}

func TestRepairThatBreaksAWatchedHookIsTakenBack(t *testing.T) {
	s := newScript(t)
	a := s.setting("a")
	watched := []string{s.hook("b").Object, s.hook("c").Object}
	s.fault("a", diagnose.WrongPath, a.is("old"), a.change("old", "new")).Watch = watched
	s.fault("b", diagnose.CABundleStale, a.is("new"))
	s.fault("c", diagnose.CABundleStale, always)

	outcome := s.fix()
	s.Expect(outcome).To(ended(repair.RolledBack))
	s.Expect(outcome.Attempts[0].Detail).To(ContainSubstring(s.hook("b").Name + " worked before"))
	s.Expect(a.value()).To(Equal("old"))

	s.faults[0].Plan.Watch = watched[1:]
	s.Expect(s.fix()).To(ended(repair.Repaired), "a hook that failed all along was blamed on the repair")
}

func TestSecretThatItsOwnerDoesNotFillIsPutBack(t *testing.T) {
	t.Parallel()
	for _, action := range []plan.Action{plan.Patch, plan.Delete} {
		t.Run(string(action), func(t *testing.T) {
			s := newScript(t)
			web, secret := s.web(1), s.secret("spoilt")
			invite := plan.Change{Action: action, Object: secret}
			if action == plan.Patch {
				invite.Edits = []plan.Edit{{Path: plan.Field("data", "key"), Unread: true}}
			}
			s.fault("a", diagnose.CertExpired, always, invite, web.change("", "new"))
			s.options.Timeout = 2 * patience

			outcome := s.fix()
			s.Expect(outcome).To(ended(repair.RolledBack))
			s.Expect(outcome.Attempts[0].Detail).To(ContainSubstring("issued no new certificate"))
			s.Expect(s.text(secret, "data", "key")).To(Equal(encoded("spoilt")))
			web.isAsAtFirst()
			if action == plan.Delete {
				s.Expect(s.wire.written()).NotTo(ContainElement(ContainSubstring("/deployments/")))
			}
		})
	}
}

func TestOwnerFillsItsSecretBeforePodsAreRestarted(t *testing.T) {
	s := newScript(t)
	web, secret := s.web(1), s.secret("spoilt")
	s.fault("a", diagnose.CertExpired, web.is(""), patch(secret, plan.Edit{Path: plan.Field("data", "key"), Unread: true}), web.change("", "new"))
	s.options.Progress = func(message string) {
		if strings.HasPrefix(message, "waiting for the owner") && web.is("")() {
			s.overwrite(secret, `{"stringData": {"key": "reissued"}}`)
		}
	}

	s.Expect(s.fix()).To(ended(repair.Repaired))
}

func TestErrorThatBecomesAWarningIsRepaired(t *testing.T) {
	s := newScript(t)
	a := s.setting("a")
	s.fault("a", diagnose.CABundleStale, a.is("old"), a.change("old", "new"))
	s.fault("a", diagnose.CABundleStale, a.is("new"), a.change("new", "newer")).Needs = []plan.Need{{Flag: "warnings"}}
	s.faults[1].Severity = diagnose.Warning

	outcome := s.fix()
	s.Expect(outcome).To(ended(repair.Repaired))
	s.Expect(outcome.Faulty()).To(BeFalse())
	s.Expect(a.value()).To(Equal("new"))
}
