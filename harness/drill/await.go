package drill

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
)

const (
	// pause is the time between two looks at the cluster.
	pause = 500 * time.Millisecond
	// minLooks stretches the patience on a machine so busy that looking is slow, for
	// then the cluster's controllers are too.
	minLooks = 5
	// lookTimeout outlasts the slowest hook.
	lookTimeout = 2 * time.Minute
)

// goal is what to wait for, beside hooks that work and objects that can be read.
type goal struct {
	// task is done meanwhile.
	task *task
	// hooks demands that the release has some.
	hooks bool
	// quiet demands that no pod is starting, since one may yet register hooks.
	quiet bool
	// asBefore demands the hooks of the last healthy view, and no new warning.
	asBefore bool
}

// view is one look at the cluster.
type view struct {
	at       time.Time
	activity activity
	// snapshot and diagnosis are nil if they could not be made.
	snapshot  *snapshot.Snapshot
	diagnosis *diagnose.Result
	// problem says why the goal is not reached, and is empty if it is.
	problem string
	// serving says that the hooks work, whatever else is amiss.
	serving bool
}

func (v *view) findings() []diagnose.Finding {
	if v.diagnosis == nil {
		return nil
	}
	return v.diagnosis.Findings
}

// await returns a view that meets the goal, or else the last one.
//
// It gives up early when the same things have been wrong for the environment's patience
// while no pod was on its way, so a slow image pull is waited for and a missing
// Secret is not.
func (e *environment) await(ctx context.Context, g goal) *view {
	ctx, cancel := context.WithCancel(ctx)
	defer g.task.wait()
	defer cancel()
	if g.task.try != nil {
		g.task.start(ctx)
	}

	start := time.Now()
	progressed, looks, causes := start, 0, map[diagnose.ID]bool{}
	var good *view
	for {
		g.task.poll()
		v := e.look(ctx, g)
		if v.problem == "" {
			// The API server takes a moment to notice a change, so one good look may be
			// of the time before it.
			if good != nil {
				v.at = good.at
				return v
			}
			good = v
		} else {
			good = nil
			// An attempt may be long, as when helm runs a Job.
			moving := v.activity.busy != "" || g.task.awaited() && len(v.activity.stuck) == 0
			for _, finding := range v.findings() {
				moving, causes[finding.Cause] = moving || !causes[finding.Cause], true
			}
			if looks++; moving {
				progressed, looks = time.Now(), 0
			}
			if g.task.failed() || looks >= minLooks && v.at.Sub(progressed) > e.patience {
				return v
			}
			if time.Since(start) > e.timeout {
				v.problem += fmt.Sprintf(" (gave up after %s)", e.timeout)
				return v
			}
			g.task.retry(ctx, v.serving)
		}
		select {
		case <-ctx.Done():
			return &view{problem: ctx.Err().Error()}
		case <-time.After(pause):
		}
	}
}

func (e *environment) look(ctx context.Context, g goal) *view {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	v := &view{at: time.Now()}
	// Rollouts are read first: one that ended after the diagnosis would have had its
	// old pods judged.
	var err error
	if v.activity, err = e.activity(ctx); err == nil {
		v.snapshot, err = core.Inspect(ctx, e.cluster.RESTConfig(), core.Options{})
	}
	if err != nil {
		v.problem = cmp.Or(g.task.err, err).Error()
		return v
	}
	v.diagnosis = diagnose.Run(v.snapshot, plan.Answers{})
	fault := cmp.Or(e.regression(v, g), v.activity.pendingRollout(v.snapshot))
	v.serving = fault == ""

	switch {
	case g.task.awaited():
		v.problem = cmp.Or(fault, "the install has not finished")
	case g.task.err != nil:
		v.problem = g.task.err.Error()
	default:
		// What a user would see says more than that a hook fails.
		if err := e.readStored(ctx); err != nil {
			fault = err.Error()
		}
		if g.hooks && len(e.ownBackends(v.snapshot)) == 0 {
			fault = cmp.Or(fault, "the release registers no webhook or APIService, so there is nothing to drill")
		}
		if g.quiet {
			fault = cmp.Or(fault, v.activity.busy)
		}
		v.problem = fault
	}
	return v
}

// regression says what the diagnosis has against the goal, or returns "".
func (e *environment) regression(v *view, g goal) string {
	for _, finding := range v.findings() {
		known := func(f diagnose.Finding) bool { return f.Cause == finding.Cause && f.Backend == finding.Backend }
		if finding.Severity == diagnose.Error || g.asBefore && !slices.ContainsFunc(e.healthy.findings(), known) {
			return "the hooks of " + finding.Backend + " have a fault"
		}
	}
	for _, unchecked := range v.diagnosis.Unchecked {
		if !unchecked.Skipped {
			return "could not check " + unchecked.What + ": " + unchecked.Reason
		}
	}
	// An operator that withdraws its hooks has not healed them.
	if g.asBefore && v.diagnosis.Hooks < e.healthy.diagnosis.Hooks {
		return fmt.Sprintf("only %d of the %d hooks are still registered", v.diagnosis.Hooks, e.healthy.diagnosis.Hooks)
	}
	return ""
}
