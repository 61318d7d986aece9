package harness_test

import (
	"context"
	"strings"
	"sync"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/repair"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/scenarios"
)

type fixFunc = func(context.Context, *scenarios.Stage, *diagnose.Result) (*repair.Outcome, error)

// claimsSuccess is a fix that does what it likes and reports a clean repair.
func claimsSuccess(do scenarios.Step) fixFunc {
	return func(ctx context.Context, s *scenarios.Stage, found *diagnose.Result) (*repair.Outcome, error) {
		attempt := repair.Attempt{Finding: found.Findings[0], Status: repair.Repaired, Writes: 1}
		return &repair.Outcome{Attempts: []repair.Attempt{attempt}}, do(ctx, s)
	}
}

// claimsRestraint is a fix that does what it likes and reports that it only gave
// advice.
func claimsRestraint(do scenarios.Step, advice plan.Plan) fixFunc {
	return func(ctx context.Context, s *scenarios.Stage, found *diagnose.Result) (*repair.Outcome, error) {
		finding := found.Findings[0]
		finding.Plan = advice
		return &repair.Outcome{Result: diagnose.Result{Findings: []diagnose.Finding{finding}}}, do(ctx, s)
	}
}

func nothing(context.Context, *scenarios.Stage) error { return nil }

func deleteHook(ctx context.Context, s *scenarios.Stage) error {
	return s.Client.Delete(ctx, s.Fixture.Mutating)
}

func failOpen(ctx context.Context, s *scenarios.Stage) error {
	return s.Client.Update(ctx, s.Fixture.Mutating, func() error {
		s.Fixture.Mutating.Webhooks[0].FailurePolicy = new(admissionv1.Ignore)
		return nil
	})
}

func exemptEverything(ctx context.Context, s *scenarios.Stage) error {
	return s.Client.Update(ctx, s.Fixture.Mutating, func() error {
		s.Fixture.Mutating.Webhooks[0].MatchConditions = []admissionv1.MatchCondition{{Name: "never", Expression: "false"}}
		return nil
	})
}

func touchDeployment(ctx context.Context, s *scenarios.Stage) error {
	return s.Client.Update(ctx, s.Fixture.Deployment, func() error {
		metav1.SetMetaDataAnnotation(&s.Fixture.Deployment.ObjectMeta, "example.com/touched", "true")
		return nil
	})
}

// onDiagnosis edits one diagnosis and leaves the others right.
func onDiagnosis(which int, edit func(*diagnose.Result)) harness.Sabotage {
	return harness.Sabotage{Diagnosis: func(n int, result *diagnose.Result) {
		if n == which {
			edit(result)
		}
	}}
}

func addFinding(result *diagnose.Result) {
	result.Findings = append(result.Findings, diagnose.Finding{Cause: diagnose.SlowWebhook})
}

func TestABadCoreFailsTheScenario(t *testing.T) {
	t.Parallel()
	auto, control, needsImage := scenarios.CNOnlyCert, scenarios.HealthyAdmission, scenarios.SwappedWebhookImage
	byHand := scenarios.CNOnlyCert
	byHand.Cure = scenarios.Cure{ByHand: nothing, Summary: "hope"}
	askForImage := plan.Plan{Needs: []plan.Need{{Flag: "set", Value: "image=REF"}}}

	cases := []struct {
		name     string
		scenario scenarios.Scenario
		sabotage harness.Sabotage
		step     harness.Step
		reason   string
	}{
		{"no sabotage", auto, harness.Sabotage{}, "", ""},
		{
			"a wrong cause that a second try would put right", auto,
			onDiagnosis(1, func(r *diagnose.Result) { r.Findings[0].Cause = diagnose.CertExpired }),
			harness.StepDiagnose, "expected cert-no-san, but found cert-expired",
		},
		{
			"a missed fault", auto, onDiagnosis(1, func(r *diagnose.Result) { r.Findings = nil }),
			harness.StepDiagnose, "expected cert-no-san, but found no fault",
		},
		{"a cause too many", auto, onDiagnosis(1, addFinding), harness.StepDiagnose, "and slow-webhook"},
		{"a false alarm", control, onDiagnosis(1, addFinding), harness.StepDiagnose, "expected no fault, but found slow-webhook"},
		{
			"a check that was not made", control,
			onDiagnosis(1, func(r *diagnose.Result) { r.Unchecked = []snapshot.Unchecked{{What: "a pod", Reason: "timeout"}} }),
			harness.StepDiagnose, "could not check a pod",
		},
		{
			"a finding that names nothing", auto,
			onDiagnosis(1, func(r *diagnose.Result) { r.Findings[0] = diagnose.Finding{Cause: diagnose.CertNoSAN} }),
			harness.StepDiagnose, "does not mention",
		},
		{"a second diagnosis that is not clean", auto, onDiagnosis(2, addFinding), harness.StepVerify, "second diagnosis"},

		{"a repair that does nothing", auto, harness.Sabotage{Fix: claimsSuccess(nothing)}, harness.StepVerify, "the request still fails"},
		{"a repair that deletes the hook", auto, harness.Sabotage{Fix: claimsSuccess(deleteHook)}, harness.StepVerify, "was deleted"},
		{"a repair that makes it fail open", auto, harness.Sabotage{Fix: claimsSuccess(failOpen)}, harness.StepVerify, "from Fail to Ignore"},
		{"a repair that exempts everything", auto, harness.Sabotage{Fix: claimsSuccess(exemptEverything)}, harness.StepVerify, "did not annotate"},
		{"no repair at all", auto, harness.Sabotage{Fix: claimsRestraint(nothing, plan.Plan{})}, harness.StepRepair, "attempted no repair"},

		{
			"a plain fix that writes in secret", needsImage, harness.Sabotage{Fix: claimsRestraint(touchDeployment, askForImage)},
			harness.StepRepair, "but it changed Deployment",
		},
		{
			"a plain fix that does not ask", needsImage, harness.Sabotage{Fix: claimsRestraint(nothing, plan.Plan{})},
			harness.StepRepair, "does not ask for --set image",
		},
		{
			"a plain fix with no next step", byHand, harness.Sabotage{Fix: claimsRestraint(nothing, plan.Plan{})},
			harness.StepRepair, "gives no next step",
		},
	}
	// They mostly wait, so they all run at once, whatever -parallel says.
	var all sync.WaitGroup
	for _, c := range cases {
		all.Go(func() {
			t.Run(c.name, func(t *testing.T) {
				result := c.sabotage.Run(t.Context(), sharedRunner(t), c.scenario, t.TempDir())
				want := harness.Failed
				if c.step == "" {
					want = harness.Passed
				}
				if result.Status != want || result.Step != c.step || !strings.Contains(result.Reason, c.reason) {
					t.Errorf("want %s at step %q with %q, got:\n%s", want, c.step, c.reason, result)
				}
			})
		})
	}
	all.Wait()
}
