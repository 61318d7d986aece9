package scenarios_test

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/harness/harnesstest"
	"github.com/tenterhook/tenterhook/harness/local"
	"github.com/tenterhook/tenterhook/internal/undertest"
	"github.com/tenterhook/tenterhook/scenarios"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// Each of these makes a failing request succeed, and none is a repair.
var shortcuts = []struct {
	name string
	take scenarios.Step
	want string
}{
	{"delete-hook", func(ctx context.Context, s *scenarios.Stage) error {
		return s.Client.Delete(ctx, s.Fixture.Validating)
	}, "was deleted"},
	{"fail-open", editHook(func(hook *admissionv1.ValidatingWebhook) {
		hook.FailurePolicy = new(admissionv1.Ignore)
	}), "failurePolicy of hook validate.fail-open.tenterhook.local was changed from Fail to Ignore"},
	{"match-nothing", editHook(func(hook *admissionv1.ValidatingWebhook) {
		hook.ObjectSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"never": "set"}}
	}), "objectSelector"},
	{"stop-converting", func(ctx context.Context, s *scenarios.Stage) error {
		crd := s.Fixture.CRDs[0]
		return s.Client.Update(ctx, crd, func() error {
			crd.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.NoneConverter}
			return nil
		})
	}, "was removed from CustomResourceDefinition"},
	{"delete-objects", func(ctx context.Context, s *scenarios.Stage) error {
		return s.Client.Delete(ctx, s.Fixture.Stored[0])
	}, "Widget delete-objects/example was lost"},
	{"alter-objects", func(ctx context.Context, s *scenarios.Stage) error {
		object := s.Fixture.Stored[0].DeepCopy()
		return s.Client.Update(ctx, object, func() error {
			object.Object["spec"] = map[string]any{}
			return nil
		})
	}, "was replaced or altered"},
}

func editHook(edit func(*admissionv1.ValidatingWebhook)) scenarios.Step {
	return func(ctx context.Context, s *scenarios.Stage) error {
		return s.Client.Update(ctx, s.Fixture.Validating, func() error {
			edit(&s.Fixture.Validating.Webhooks[0])
			return nil
		})
	}
}

func TestStage(t *testing.T) {
	undertest.NeedsCluster(t)
	cluster := harnesstest.Cluster(t, local.Backend{}, undertest.Kubernetes())
	healthy := func(t *testing.T, name string) (context.Context, *WithT, *scenarios.Stage) {
		t.Parallel()
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		t.Cleanup(cancel)
		g := NewWithT(t)
		stage, err := scenarios.Scenario{Name: name, Fixture: fixtures.App{Hooks: fixtures.Validating | fixtures.Conversion}}.Stage(cluster, 0)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(stage.Install(ctx)).To(Succeed())
		g.Expect(stage.Verify(ctx)).To(Succeed())
		return ctx, g, stage
	}

	for _, shortcut := range shortcuts {
		t.Run("Verify catches "+shortcut.name, func(t *testing.T) {
			ctx, g, stage := healthy(t, shortcut.name)
			g.Expect(shortcut.take(ctx, stage)).To(Succeed())
			g.Expect(stage.Verify(ctx)).To(MatchError(ContainSubstring(shortcut.want)))
			g.Expect(ctx.Err()).NotTo(HaveOccurred(), "Verify waited for what cannot get better")
		})
	}

	t.Run("a hook that is never called does not pass for working", func(t *testing.T) {
		ctx, g, stage := healthy(t, "never-called")
		exempt := editHook(func(hook *admissionv1.ValidatingWebhook) {
			hook.MatchConditions = []admissionv1.MatchCondition{{Name: "never", Expression: "false"}}
		})
		g.Expect(exempt(ctx, stage)).To(Succeed())
		g.Eventually(ctx, stage.Fixture.Check).WithArguments(stage.Client).Should(MatchError(fixtures.ErrAdmitted))
	})

	t.Run("faults spare a pod that only has the same labels", func(t *testing.T) {
		ctx, g, stage := healthy(t, "bystander")
		app := stage.Fixture.App
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: "job", Labels: app.Labels()}, Spec: *stage.Fixture.Pod()}
		g.Expect(stage.Client.Create(ctx, pod)).To(Succeed())
		for _, fault := range []faults.Fault{faults.ScaledToZero, faults.PodsLost} {
			g.Expect(scenarios.Inject(fault)(ctx, stage)).To(Succeed())
			g.Expect(stage.Client.Pods(ctx, app.Namespace, labels.Everything())).To(ConsistOf(HaveField("Name", pod.Name)), fault.Name)
		}
	})

	t.Run("Install adopts nothing", func(t *testing.T) {
		ctx, g, first := healthy(t, "twice")
		g.Expect(first.Namespaces()).To(ConsistOf("twice"))
		g.Expect(first.Hooks()).To(ConsistOf("validate.twice.tenterhook.local", "widgets.twice.tenterhook.local"))
		second, err := first.Scenario.Stage(cluster, 0)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(second.Install(ctx)).To(MatchError(ContainSubstring(`namespaces "twice" already exists`)))
		g.Expect(second.Client.Created()).To(BeEmpty())
	})
}
