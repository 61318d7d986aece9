package drill

import (
	"cmp"
	"context"
	"errors"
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
	// work, if set, is done meanwhile.
	work *work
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
// It gives up early when the same things have been wrong for the site's patience
// while no pod was on its way, so a slow image pull is waited for and a missing
// Secret is not.
func (s *site) await(ctx context.Context, g goal) *view {
	worker := startWorker(ctx, g.work)
	defer worker.stop()

	start := time.Now()
	progressed, looks, causes := start, 0, map[diagnose.ID]bool{}
	var good *view
	for {
		worker.poll()
		v := s.look(ctx, g, worker)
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
			moving := v.activity.busy != "" || worker.awaited() && len(v.activity.stuck) == 0
			for _, finding := range v.findings() {
				moving, causes[finding.Cause] = moving || !causes[finding.Cause], true
			}
			if looks++; moving {
				progressed, looks = time.Now(), 0
			}
			if worker.hopeless() || looks >= minLooks && v.at.Sub(progressed) > s.patience {
				return v
			}
			if time.Since(start) > s.timeout {
				v.problem += fmt.Sprintf(" (gave up after %s)", s.timeout)
				return v
			}
			worker.retry(v.serving)
		}
		select {
		case <-ctx.Done():
			return &view{problem: ctx.Err().Error()}
		case <-time.After(pause):
		}
	}
}

func (s *site) look(ctx context.Context, g goal, worker *worker) *view {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	v := &view{at: time.Now()}
	// Rollouts are read first: one that ended after the diagnosis would have had its
	// old pods judged.
	var err error
	if v.activity, err = s.activity(ctx); err == nil {
		v.snapshot, err = core.Inspect(ctx, s.cluster.RESTConfig(), core.Options{})
	}
	if err != nil {
		v.problem = cmp.Or(worker.problem(), err.Error())
		return v
	}
	v.diagnosis = diagnose.Run(v.snapshot, plan.Answers{})
	fault := cmp.Or(s.fault(v, g), v.activity.unsettled(v.snapshot))
	v.serving = fault == ""

	switch {
	case worker.awaited():
		v.problem = cmp.Or(fault, "the install has not finished")
	case worker.problem() != "":
		v.problem = worker.problem()
	default:
		// What a user would see says more than that a hook fails.
		if err := s.readStored(ctx); err != nil {
			fault = err.Error()
		}
		if g.hooks && len(s.ownBackends(v.snapshot)) == 0 {
			fault = cmp.Or(fault, "the release registers no webhook or APIService, so there is nothing to drill")
		}
		if g.quiet {
			fault = cmp.Or(fault, v.activity.busy)
		}
		v.problem = fault
	}
	return v
}

// fault says what the diagnosis has against the goal, or returns "".
func (s *site) fault(v *view, g goal) string {
	for _, finding := range v.findings() {
		known := func(f diagnose.Finding) bool { return f.Cause == finding.Cause && f.Backend == finding.Backend }
		if finding.Severity == diagnose.Error || g.asBefore && !slices.ContainsFunc(s.healthy.findings(), known) {
			return "the hooks of " + finding.Backend + " have a fault"
		}
	}
	for _, unchecked := range v.diagnosis.Unchecked {
		if !unchecked.Skipped {
			return "could not check " + unchecked.What + ": " + unchecked.Reason
		}
	}
	// An operator that withdraws its hooks has not healed them.
	if g.asBefore && v.diagnosis.Hooks < s.healthy.diagnosis.Hooks {
		return fmt.Sprintf("only %d of the %d hooks are still registered", v.diagnosis.Hooks, s.healthy.diagnosis.Hooks)
	}
	return ""
}

// worker does work in the background, so that the cluster is watched meanwhile.
type worker struct {
	work   *work
	launch func()
	cancel context.CancelFunc
	// running takes the result of the attempt under way, and is otherwise nil.
	running chan error
	// err is the result of the last attempt that has ended.
	err error
}

// startWorker makes the first attempt. With no work, it is done at once.
func startWorker(ctx context.Context, work *work) *worker {
	ctx, cancel := context.WithCancel(ctx)
	w := &worker{work: work, cancel: cancel}
	w.launch = func() {
		result := make(chan error, 1)
		w.running = result
		go func() { result <- work.try(ctx) }()
	}
	if work != nil {
		w.launch()
	}
	return w
}

func (w *worker) poll() {
	select {
	case w.err = <-w.running:
		w.running = nil
	default:
	}
}

func (w *worker) retry(serving bool) {
	if w.running == nil && w.err != nil && (serving || !w.work.costly) {
		w.launch()
	}
}

func (w *worker) stop() {
	w.cancel()
	if w.running != nil {
		<-w.running
	}
}

// awaited reports whether an attempt that may well succeed is under way. Cheap
// work is tried again all the time, so only its first attempt counts.
func (w *worker) awaited() bool { return w.running != nil && (w.err == nil || w.work.costly) }

func (w *worker) hopeless() bool {
	_, ok := errors.AsType[hopeless](w.err)
	return ok
}

func (w *worker) problem() string {
	if w.err == nil {
		return ""
	}
	return w.err.Error()
}
