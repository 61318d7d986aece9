package repair

import (
	"context"
	"fmt"
	"slices"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/snapshot"
)

// failing returns the cause for which each hook that a job's plan watches fails.
func (f *fixer) failing(ctx context.Context, j *job) (map[snapshot.HookRef]diagnose.ID, error) {
	watched := j.Finding.Plan.Watch
	if len(watched) == 0 {
		return nil, nil
	}
	result, err := f.options.Diagnose(ctx, watched, false)
	if err != nil {
		return nil, fmt.Errorf("examine the hooks that depend on this repair: %w", err)
	}
	causes := map[snapshot.HookRef]diagnose.ID{}
	for _, finding := range result.Findings {
		for _, hook := range finding.Hooks {
			if finding.Severity == diagnose.Error && slices.Contains(watched, hook.Object) && !slices.Contains(j.Finding.Hooks, hook) {
				causes[hook] = finding.Cause
			}
		}
	}
	return causes, nil
}

// harmed describes a watched hook that has stopped working, if there is one.
func (f *fixer) harmed(ctx context.Context, j *job) (string, error) {
	causes, err := f.failing(ctx, j)
	var harms []string
	for hook, cause := range causes {
		if _, before := j.failedBefore[hook]; !before {
			harms = append(harms, fmt.Sprintf("hook %s worked before, and then failed with %s", hook.Name, cause))
		}
	}
	if len(harms) == 0 {
		return "", err
	}
	return slices.Min(harms), nil
}
