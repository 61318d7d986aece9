package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/repair"
	"github.com/tenterhook/tenterhook/internal/report"
	"github.com/tenterhook/tenterhook/scenarios"
)

// trial is the life of one scenario on one cluster.
type trial struct {
	scenario scenarios.Scenario
	cluster  scenarios.Cluster
	timeout  time.Duration
	// stateDir takes the undo records.
	stateDir string
	// diagnose and fix are core's, except in the tests that prove a trial can fail.
	diagnose func(context.Context, *rest.Config, core.Options) (*diagnose.Result, error)
	fix      func(context.Context, *rest.Config, core.FixOptions) (*repair.Outcome, error)

	stage  *scenarios.Stage
	result Result
	// What core said, kept for the artifacts. Each is nil until its step has run.
	first, second *diagnose.Result
	outcome       *repair.Outcome
}

// Reproduce takes a scenario through its first three steps, and leaves the
// cluster broken. It returns the text that the user saw.
func Reproduce(ctx context.Context, cluster scenarios.Cluster, s scenarios.Scenario, seed int64) (*scenarios.Stage, string, error) {
	t := newTrial(Runner{Seed: seed}, cluster, s, "")
	if err := t.take(ctx, StepInstall, StepBreak, StepReproduce); err != nil {
		return nil, "", fmt.Errorf("%s %s: %w", t.result.Step, s.Name, err)
	}
	return t.stage, t.result.Symptom, nil
}

func newTrial(r Runner, cluster scenarios.Cluster, s scenarios.Scenario, stateDir string) *trial {
	return &trial{
		scenario: s, cluster: cluster, timeout: cmp.Or(r.Timeout, DefaultTimeout), stateDir: stateDir,
		diagnose: core.Diagnose, fix: core.Fix,
		result: Result{Scenario: s.Name, Kubernetes: cluster.Version(), Seed: r.Seed, Status: Passed},
	}
}

// run takes every step, and saves what it can of a failure.
func (t *trial) run(ctx context.Context, artifacts func() (string, error)) Result {
	start := time.Now()
	err := t.take(ctx, StepInstall, StepBreak, StepReproduce, StepDiagnose, StepRepair, StepVerify)
	t.result.Duration = time.Since(start)
	if err == nil {
		return t.result
	}
	t.result.Status, t.result.Reason = Failed, err.Error()
	if ctx.Err() == nil {
		if err := t.save(ctx, artifacts); err != nil {
			t.result.Reason += "\nnot every artifact was saved: " + err.Error()
		}
	}
	return t.result
}

// take takes steps until one fails, and records which.
func (t *trial) take(ctx context.Context, steps ...Step) error {
	for _, step := range steps {
		start := time.Now()
		err := t.step(ctx, step)
		t.result.Steps = append(t.result.Steps, TakenStep{step, time.Since(start)})
		if err != nil {
			t.result.Step = step
			return err
		}
	}
	return nil
}

func (t *trial) step(ctx context.Context, step Step) (err error) {
	// Scenarios are users' code too, and a crash would strand the clusters.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, strings.ReplaceAll(strings.TrimSpace(string(debug.Stack())), "\t", ""))
		}
	}()
	timeout := t.timeout
	if step == StepRepair {
		// A fix that waits out its own timeout must be left to roll back and say so.
		timeout *= 3
	}
	late := fmt.Errorf("the step's timeout of %s has passed", timeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, late)
	defer cancel()
	defer func() {
		if err != nil && errors.Is(context.Cause(ctx), late) && !errors.Is(err, late) {
			err = fmt.Errorf("%w (gave up: %w)", err, late)
		}
	}()

	switch step {
	case StepInstall:
		if t.stage, err = t.scenario.Stage(t.cluster, t.result.Seed); err != nil {
			return err
		}
		return t.stage.Install(ctx)
	case StepBreak:
		return t.stage.Break(ctx)
	case StepReproduce:
		t.result.Request = t.stage.Request()
		t.result.Symptom, err = t.stage.Reproduce(ctx)
		return err
	case StepDiagnose:
		return t.checkDiagnosis(ctx)
	case StepRepair:
		return t.cure(ctx)
	default:
		return t.verify(ctx)
	}
}

// options narrow core to this scenario's hooks, among its neighbours' broken ones.
func (t *trial) options() core.Options { return core.Options{Hooks: t.stage.Hooks()} }

// checkDiagnosis asks once. A cause that comes right on a second try would have
// misled the person who got the first.
func (t *trial) checkDiagnosis(ctx context.Context) (err error) {
	if len(t.stage.Hooks()) == 0 {
		return errors.New("the scenario registered no hook")
	}
	if t.first, err = t.diagnose(ctx, t.cluster.RESTConfig(), t.options()); err != nil {
		return err
	}
	findings := t.first.Findings
	if len(findings) > 0 {
		n := max(0, slices.IndexFunc(findings, func(f diagnose.Finding) bool { return f.Cause == t.scenario.Cause }))
		t.result.Cause, t.result.Summary = findings[n].Cause, findings[n].Summary
	}
	if err := expectCauses(t.first, t.scenario.Causes()); err != nil {
		return err
	}
	shown := report.Text{}.Result(t.first)
	for _, text := range t.stage.Mentions() {
		if !strings.Contains(shown, text) {
			return fmt.Errorf("the finding does not mention %q", text)
		}
	}
	return nil
}

// expectCauses passes a complete diagnosis with exactly these causes.
func expectCauses(result *diagnose.Result, want []diagnose.ID) error {
	var got []diagnose.ID
	var accounts []string
	for _, finding := range result.Findings {
		got = append(got, finding.Cause)
		accounts = append(accounts, fmt.Sprintf("%s in %s (%s)", finding.Cause, finding.Backend, finding.Summary))
	}
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		return fmt.Errorf("expected %s, but found %s", faults(want), faults(accounts))
	}
	for _, item := range result.Unchecked {
		if !item.Skipped {
			return fmt.Errorf("could not check %s: %s", item.What, item.Reason)
		}
	}
	return nil
}

func faults[T ~string](items []T) string {
	var texts []string
	for _, item := range items {
		texts = append(texts, string(item))
	}
	return cmp.Or(strings.Join(texts, " and "), "no fault")
}

func (t *trial) verify(ctx context.Context) (err error) {
	if err := t.stage.Verify(ctx); err != nil {
		return err
	}
	last := "the diagnosis is clean"
	if t.scenario.Cause != "" {
		last = "a second diagnosis is clean"
		options := t.options()
		options.IgnoreNotFound = true // Verify has seen to it that only the cure removed any.
		if t.second, err = t.diagnose(ctx, t.cluster.RESTConfig(), options); err != nil {
			return err
		}
		if err := expectCauses(t.second, nil); err != nil {
			return fmt.Errorf("second diagnosis: %w", err)
		}
	}
	t.result.Verification = strings.Join(append(t.verified(), last), ", ")
	t.result.Caveat = t.scenario.Caveat
	return nil
}
