package repair

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"
)

// dryRunAll tries every plan as a dry run, and then the plans of the hooks
// that turn out to block them.
func (f *fixer) dryRunAll(ctx context.Context) error {
	for known := -1; known < len(f.scope); {
		known = len(f.scope)
		if err := f.diagnose(ctx); err != nil {
			return err
		}
		var jobs []*job
		var group errgroup.Group
		group.SetLimit(maxJobs)
		for _, finding := range f.outcome.Findings {
			if finding.Plan.Ready() {
				j := newJob(finding)
				jobs = append(jobs, j)
				group.Go(func() error { f.dryRunPlan(ctx, j); return ctx.Err() })
			}
		}
		if err := group.Wait(); err != nil {
			return err
		}
		f.concluded = nil
		for _, j := range jobs {
			f.conclude(j)
			for _, webhook := range j.waited {
				f.widen(webhook)
			}
		}
	}
	return nil
}

func (f *fixer) dryRunPlan(ctx context.Context, j *job) {
	changes, err := j.prepare()
	if err != nil {
		j.end(Failed, "%v", err)
		return
	}
	j.Status = Planned
	for _, change := range changes {
		err := f.preflight(ctx, change)
		blocked, isBlocked := errors.AsType[*blockedError](err)
		switch {
		case err == nil:
		case !isBlocked:
			j.Notes = append(j.Notes, "the dry run failed: "+err.Error())
		case len(blocked.among(j.ours)) > 0:
			j.Notes = append(j.Notes, fmt.Sprintf("webhook %s blocks its own repair, so the write to %s would be exempted from it", blocked.Hook, change.Object))
		default:
			j.Notes = append(j.Notes, fmt.Sprintf("webhook %s blocks the write to %s, so it would be repaired first", blocked.Hook, change.Object))
			j.waited = append(j.waited, blocked.Hook)
		}
	}
	if err := f.trySuccessors(ctx, changes); err != nil {
		j.Notes = append(j.Notes, "the dry run failed: "+err.Error())
	}
	if j.stopgap != "" {
		j.Notes = append(j.Notes, j.stopgap)
	}
}
