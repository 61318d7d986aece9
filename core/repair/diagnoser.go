package repair

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"k8s.io/client-go/rest"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/internal/inspect"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
)

// diagnoser makes the diagnoses of one fix, and keeps a person's answers to the
// findings that they were meant for.
type diagnoser struct {
	config  *rest.Config
	options diagnose.Options
	// asked are the hooks of a narrowed fix. They are set by its first round,
	// before any diagnoses run side by side.
	asked []snapshot.HookRef
}

func (d *diagnoser) diagnose(ctx context.Context, hooks []string, mustExist bool) (*diagnose.Result, error) {
	options := d.options
	options.Hooks = hooks
	options.IgnoreNotFound = options.IgnoreNotFound || !mustExist
	snap, err := inspect.Cluster(ctx, d.config, options)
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
		return result, d.oneTaker(snap, result)
	case len(d.options.Hooks) > 0:
		d.withhold(snap, result)
	}
	return result, nil
}

// withhold plans without answers for the hooks that were not asked for, and are
// only here because they block a repair.
func (d *diagnoser) withhold(snap *snapshot.Snapshot, result *diagnose.Result) {
	unanswered := sync.OnceValue(func() *diagnose.Result { return diagnose.Run(snap, plan.Answers{Unusable: d.options.Answers.Unusable}) })
	for i, finding := range result.Findings {
		if !slices.ContainsFunc(finding.Hooks, func(hook snapshot.HookRef) bool { return slices.Contains(d.asked, hook) }) {
			result.Findings[i].Plan = planFor(finding, unanswered())
		}
	}
}

// oneTaker refuses a value that several findings would take: one image, path or
// Service is rarely right for two backends.
func (d *diagnoser) oneTaker(snap *snapshot.Snapshot, result *diagnose.Result) error {
	answers := d.options.Answers
	for _, key := range slices.Sorted(maps.Keys(answers.Set)) {
		without := answers
		without.Set = maps.Clone(answers.Set)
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
