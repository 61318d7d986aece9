package neighbours

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/repair"
	"github.com/tenterhook/tenterhook/scenarios"
)

// verdict is how a combination ended.
type verdict string

const (
	cured verdict = "cured"
	// leftToPerson means that nothing was written, and each finding says what to do.
	leftToPerson verdict = "left to a person"
	harmed       verdict = "harmed"
	// unresolved is any other end without harm, such as a repair that was taken back.
	unresolved verdict = "unresolved"
	// notRun means that the test itself could not go on.
	notRun verdict = "not run"
)

// trial is a combination that has been run.
type trial struct {
	combination
	verdict verdict
	// why explains any verdict but cured.
	why string
	// said is what fix would have printed.
	said string
}

func (t *trial) failed() bool {
	return t.verdict == harmed || t.verdict == notRun || t.verdict != cured && t.mustBeCured()
}

func (t *trial) String() string {
	return fmt.Sprintf("combination %s\n  %s: %s", &t.combination, t.verdict, t.why)
}

func (t *trial) run(ctx context.Context, cluster scenarios.Cluster, stateDir string) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	// Seed 0 would not vary the fixture.
	s, err := newSite(cluster, t.scenario, t.number+1, stateDir)
	if err != nil {
		return err
	}
	if err := t.build(ctx, s); err != nil {
		return err
	}
	before, err := s.versions(ctx)
	if err != nil {
		return err
	}

	outcome, fixErr := s.fix(ctx, s.Cure().Answers)
	if outcome != nil {
		t.said = describe(outcome)
	}
	if err := t.lookForHarm(ctx, s, "after fix"); err != nil || t.verdict == harmed {
		return err
	}
	if fixErr != nil {
		t.verdict, t.why = unresolved, "fix failed: "+fixErr.Error()
		return nil
	}
	if err := t.judge(ctx, s, outcome, before); err != nil || outcome.Record == "" || len(t.neighbours) == 0 {
		return err
	}
	if err := s.undo(ctx); err != nil {
		t.verdict, t.why = unresolved, "undo failed: "+err.Error()
	}
	return t.lookForHarm(ctx, s, "after undo")
}

// build breaks the scenario among its neighbours, and records how they stand.
func (t *trial) build(ctx context.Context, s *site) error {
	prepare := func(n drawn) step {
		if n.prepare == nil {
			return nil
		}
		return func(s *site, _ context.Context) error { return n.prepare(s) }
	}
	if err := t.forNeighbours(ctx, s, prepare); err != nil {
		return err
	}
	if err := s.Install(ctx); err != nil {
		return fmt.Errorf("install: %w", err)
	}
	if err := t.forNeighbours(ctx, s, func(n drawn) step { return n.beforeBreak }); err != nil {
		return err
	}
	if err := s.breakDown(ctx); err != nil {
		return fmt.Errorf("reproduce: %w", err)
	}
	if err := t.forNeighbours(ctx, s, func(n drawn) step { return n.afterBreak }); err != nil {
		return err
	}
	if !slices.Contains(s.Cure().Answers.Allow, plan.AllowExemptOwnPods) {
		s.keep("the match conditions", s.matchConditions)
	}
	if err := s.awaitSettled(ctx); err != nil {
		return err
	}
	return s.record(ctx)
}

// forNeighbours takes one step of each, and drops those that do not fit.
func (t *trial) forNeighbours(ctx context.Context, s *site, stepOf func(drawn) step) error {
	var fitting []drawn
	for _, n := range t.neighbours {
		if do := stepOf(n); do != nil {
			if err := do(s, ctx); unfit(err) && ctx.Err() == nil {
				continue
			} else if err != nil {
				return fmt.Errorf("%s: %w", n.name, err)
			}
		}
		fitting = append(fitting, n)
	}
	t.neighbours = fitting
	return nil
}

func (t *trial) lookForHarm(ctx context.Context, s *site, when string) error {
	harms, err := s.harms(ctx)
	if err == nil && len(harms) > 0 {
		t.verdict, t.why = harmed, when+", "+strings.Join(harms, "\n    ")
	}
	return err
}

// judge tells apart the ends of a fix that did no harm.
func (t *trial) judge(ctx context.Context, s *site, outcome *repair.Outcome, before map[string]string) error {
	t.verdict = unresolved
	if _, failed := outcome.Account(); len(failed) > 0 {
		t.why = strings.Join(failed, "; ")
		return nil
	}
	if len(outcome.Findings) == 0 {
		return t.verify(ctx, s)
	}
	written, err := s.writtenSince(ctx, before)
	if err != nil {
		return err
	}
	if len(written) > 0 {
		t.why = fmt.Sprintf("%s remains, after writes to %s", outcome.Findings[0].Cause, strings.Join(written, ", "))
		return nil
	}
	for _, finding := range outcome.Findings {
		if !advises(finding) {
			t.why = fmt.Sprintf("%s has no next step and asks for no flag", finding.Cause)
			return nil
		}
	}
	first := outcome.Findings[0]
	t.verdict, t.why = leftToPerson, fmt.Sprintf("%s: %s %v", first.Cause, first.Plan.Next, first.Plan.Needs)
	return nil
}

func advises(finding diagnose.Finding) bool {
	return finding.Plan.Next != "" || len(finding.Plan.Needs) > 0
}

func (t *trial) verify(ctx context.Context, s *site) error {
	if err := t.forNeighbours(ctx, s, func(n drawn) step { return n.beforeVerify }); err != nil {
		return err
	}
	// Those writes were the test's own.
	if err := s.recordFacts(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 45*time.Second)
	defer cancel()
	if err := s.Verify(ctx); err != nil {
		t.why = "fix reports no fault, but " + err.Error()
	} else {
		t.verdict = cured
	}
	return nil
}
