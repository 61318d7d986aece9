package core

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/repair"
	"github.com/tenterhook/tenterhook/core/snapshot"
)

// FixOptions configures [Fix]. [repair.Options] says more about each field.
type FixOptions struct {
	Options
	// DryRun tries each plan as a dry run, and changes nothing.
	DryRun bool
	// Timeout bounds the verifying of one repair.
	Timeout time.Duration
	// Watch is how long a repair must hold before it counts.
	Watch time.Duration
	// StateDir holds the undo records, in place of the user's state directory.
	StateDir string
	// Confirm is shown plans before they are applied. When nil, all are applied.
	Confirm func(ctx context.Context, findings []diagnose.Finding) (bool, error)
	// Progress, if set, is told what is being done.
	Progress func(message string)
}

// Fix repairs what it safely can, and verifies each repair. A repair that fails
// is part of the outcome; an error means that the fix could not go on.
func Fix(ctx context.Context, config *rest.Config, options FixOptions) (*repair.Outcome, error) {
	if options.NoProbe && !options.DryRun {
		return nil, errors.New("a repair cannot be verified without probes")
	}
	d := &diagnoser{config: config, options: options.Options}
	return repair.Fix(ctx, config, repair.Options{
		Diagnose: d.diagnose, Hooks: options.Hooks, DryRun: options.DryRun, Timeout: options.Timeout, Watch: options.Watch,
		StateDir: options.StateDir, Confirm: options.Confirm, Progress: options.Progress,
	})
}

// UndoOptions configures [Undo].
type UndoOptions = repair.UndoOptions

// Undo reverses the last fix of a cluster.
func Undo(ctx context.Context, config *rest.Config, options UndoOptions) (*repair.Reversal, error) {
	return repair.Undo(ctx, config, options)
}

// diagnoser makes the diagnoses of one fix, and keeps a person's answers to the
// findings that they were meant for.
type diagnoser struct {
	config  *rest.Config
	options Options
	// asked are the hooks of a narrowed fix. They are set by its first round,
	// before any diagnoses run side by side.
	asked []snapshot.HookRef
}

func (d *diagnoser) diagnose(ctx context.Context, hooks []string, mustExist bool) (*diagnose.Result, error) {
	options := d.options
	options.Hooks = hooks
	options.IgnoreNotFound = options.IgnoreNotFound || !mustExist
	snap, err := Inspect(ctx, d.config, options)
	if err != nil {
		return nil, err
	}
	if d.asked == nil && slices.Equal(hooks, d.options.Hooks) {
		d.asked = []snapshot.HookRef{}
		for _, hook := range snap.Hooks {
			if !hook.Bystander {
				d.asked = append(d.asked, hook.HookRef)
			}
		}
	}
	result := diagnose.Run(snap, options.Answers)
	switch {
	case len(hooks) == 0:
		return result, oneTaker(snap, result, options.Answers)
	case len(d.options.Hooks) > 0:
		d.withhold(snap, result)
	}
	return result, nil
}

// withhold plans without answers for the hooks that were not asked for, and are
// only here because they block a repair.
func (d *diagnoser) withhold(snap *snapshot.Snapshot, result *diagnose.Result) {
	for i, finding := range result.Findings {
		if !slices.ContainsFunc(finding.Hooks, func(hook snapshot.HookRef) bool { return slices.Contains(d.asked, hook) }) {
			result.Findings[i].Plan = planFor(finding, diagnose.Run(snap, plan.Answers{}))
		}
	}
}

// oneTaker refuses a value that several findings would take: one image, path or
// Service is rarely right for two backends.
func oneTaker(snap *snapshot.Snapshot, result *diagnose.Result, answers plan.Answers) error {
	for _, key := range slices.Sorted(maps.Keys(answers.Set)) {
		without := plan.Answers{Set: maps.Clone(answers.Set), Allow: answers.Allow}
		delete(without.Set, key)
		unanswered := diagnose.Run(snap, without)
		var takers []string
		for _, finding := range result.Findings {
			if !reflect.DeepEqual(finding.Plan, planFor(finding, unanswered)) {
				takers = append(takers, finding.Backend)
			}
		}
		if len(takers) > 1 {
			return fmt.Errorf("--set %s would apply to each of %s; choose with --hook", key, strings.Join(takers, ", "))
		}
	}
	return nil
}

// planFor returns the plan that another diagnosis has for the same hooks.
func planFor(finding diagnose.Finding, other *diagnose.Result) plan.Plan {
	for _, candidate := range other.Findings {
		if slices.Equal(candidate.Hooks, finding.Hooks) {
			return candidate.Plan
		}
	}
	return plan.Plan{}
}
