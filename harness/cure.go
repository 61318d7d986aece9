package harness

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/repair"
	"github.com/tenterhook/tenterhook/harness/internal/evidence"
	"github.com/tenterhook/tenterhook/internal/prose"
)

// cure has core repair the fault. Where that takes a person, core must first
// hold back and ask, and the scenario then plays the person.
func (t *trial) cure(ctx context.Context) error {
	if t.scenario.Cause == "" {
		return nil
	}
	cure := t.stage.Cure()
	flags := flagsOf(cure.Answers)
	if len(flags) > 0 || cure.ByHand != nil {
		if err := t.checkPlainFix(ctx, flags); err != nil {
			return err
		}
	}
	if cure.ByHand != nil {
		t.result.Repair = cure.Summary + " (by hand: fix changed nothing, and gave the next step)"
		return cure.ByHand(ctx, t.stage)
	}

	if err := t.runFix(ctx, cure.Answers); err != nil {
		return err
	}
	done, failed := t.outcome.Account()
	if len(failed) > 0 {
		return errors.New(failed[0])
	}
	if len(done) == 0 {
		return errors.New("fix attempted no repair")
	}
	t.result.Repair = strings.Join(done, "; then ")
	if len(flags) > 0 {
		command := []string{"fix"}
		for _, flag := range flags {
			command = append(command, flag.Args()...)
		}
		t.result.Repair += " (only on " + strings.Join(command, " ") + ")"
	}
	return expectCauses(&t.outcome.Result, nil)
}

func (t *trial) runFix(ctx context.Context, answers plan.Answers) (err error) {
	options := core.FixOptions{Options: t.options(), Settings: repair.Settings{Timeout: t.timeout, StateDir: t.stateDir}}
	options.Answers = answers
	t.outcome, err = t.fix(ctx, t.cluster.RESTConfig(), options)
	return err
}

// checkPlainFix runs a plain fix, which must leave the objects as they are and
// ask for the flags or, with none, say what a person should do.
func (t *trial) checkPlainFix(ctx context.Context, flags []plan.Need) error {
	before, err := readObjects(ctx, t.stage, evidence.Declared)
	if err != nil {
		return err
	}
	if err := t.runFix(ctx, plan.Answers{}); err != nil {
		return err
	}
	after, err := readObjects(ctx, t.stage, evidence.Declared)
	if err != nil {
		return err
	}
	if changed := differences(before, after); len(changed) > 0 {
		return fmt.Errorf("a plain fix must change nothing here, but it changed %s", strings.Join(changed, ", "))
	}
	if t.outcome.Changed() {
		return errors.New("a plain fix must change nothing here, but it wrote to the cluster")
	}

	n := slices.IndexFunc(t.outcome.Findings, func(f diagnose.Finding) bool { return f.Cause == t.scenario.Cause })
	if n < 0 {
		return fmt.Errorf("a plain fix no longer reports %s", t.scenario.Cause)
	}
	advice := t.outcome.Findings[n].Plan
	if len(flags) == 0 && advice.Next == "" {
		return errors.New("a plain fix gives no next step")
	}
	for _, flag := range flags {
		if !slices.ContainsFunc(advice.Needs, func(need plan.Need) bool { return flagWithoutValue(need) == flagWithoutValue(flag) }) {
			return fmt.Errorf("a plain fix does not ask for %s", flagWithoutValue(flag))
		}
	}
	return nil
}

// flagsOf lists answers as the flags that give them.
func flagsOf(answers plan.Answers) []plan.Need {
	var flags []plan.Need
	for _, key := range slices.Sorted(maps.Keys(answers.Set)) {
		flags = append(flags, plan.Need{Flag: "set", Value: key + "=" + answers.Set[key]})
	}
	for _, consent := range answers.Allow {
		flags = append(flags, plan.Need{Flag: "allow", Value: consent})
	}
	if answers.Warnings {
		flags = append(flags, plan.Need{Flag: "warnings"})
	}
	return flags
}

// flagWithoutValue is a flag without the part that only a person knows.
func flagWithoutValue(flag plan.Need) string {
	flag.Value, _, _ = strings.Cut(flag.Value, "=")
	return strings.Join(flag.Args(), " ")
}

// verified says in words what [scenarios.Stage.Verify] has checked.
func (t *trial) verified() []string {
	fixture, hooks := t.stage.Fixture, t.stage.Hooks()
	checks := []string{"the request succeeds"}
	if !slices.Contains(t.scenario.Cure.Answers.Allow, plan.AllowDeleteRegistration) {
		switch {
		case fixture.Validating != nil && slices.Contains(hooks, fixture.Validating.Name):
			checks = append(checks, "the hook denies what it should")
		case fixture.Mutating != nil && slices.Contains(hooks, fixture.Mutating.Name):
			checks = append(checks, "the hook mutates")
		}
	}
	if len(fixture.Stored) > 0 {
		checks = append(checks, prose.Count(len(fixture.Stored), "stored object")+" intact")
	}
	return checks
}
