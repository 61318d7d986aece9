package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"github.com/tenterhook/tenterhook/core/diagnose"
)

// DefaultTimeout outlasts the two minutes for which a kubelet waits before it
// tries a failed mount again.
const DefaultTimeout = 3 * time.Minute

// maxJobs bounds how many backends are repaired at once.
const maxJobs = 16

// Options configures [Fix].
type Options struct {
	// Options say what is diagnosed. A hook that blocks the repair of those in Hooks is
	// added to them.
	diagnose.Options
	Settings
	// Diagnose, if set, takes the place of the diagnosis, so that a test can put the
	// applier before plans that no remedy makes. A name that nothing has is an error only
	// if mustExist is set, for a repair may have removed it. Calls may be concurrent.
	Diagnose func(ctx context.Context, hooks []string, mustExist bool) (*diagnose.Result, error)
}

// Settings are the options that have nothing to do with diagnosis.
type Settings struct {
	// DryRun tries each plan as a dry run, and writes to neither cluster nor disk.
	DryRun bool
	// Timeout bounds the verifying of one repair. Zero means [DefaultTimeout].
	Timeout time.Duration
	// Limit, if set, bounds the whole fix, but for the time that Confirm takes and
	// for [Grace].
	Limit time.Duration
	// Watch is how long a repair must hold before it counts, in case something
	// reverts it. An object that has an owner is watched for at least a second.
	Watch time.Duration
	// StateDir holds the undo records. Empty means tenterhook's part of the
	// user's state directory.
	StateDir string
	// Confirm is shown each batch of plans before any of them is applied. A no
	// ends the fix. When nil, every plan is applied.
	Confirm func(ctx context.Context, findings []diagnose.Finding) (bool, error)
	// Progress, if set, is told what is being done, a short line at a time.
	Progress func(message string)
}

// fixer is one run of [Fix].
type fixer struct {
	*applier
	options  Options
	outcome  Outcome
	queue    *queue
	deadline *deadline
	// concluded are the jobs that have ended, in order.
	concluded []*job
	// scope is the hooks asked for, and those found to block them.
	scope []string
	// resumed is set when the record is that of an unfinished fix.
	resumed bool
	// diagnosed is set after the first round's diagnosis.
	diagnosed bool
	// halfDone is set when part of a plan could not be rolled back.
	halfDone atomic.Bool
}

// Fix diagnoses, applies the plans that are ready, verifies them, and goes on
// until nothing that it can repair is left. A repair that fails is an [Attempt];
// an error means that the fix could not go on, and comes with the outcome so far
// if anything was attempted or is on record.
func Fix(ctx context.Context, config *rest.Config, options Options) (*Outcome, error) {
	if options.NoProbe && !options.DryRun {
		return nil, errors.New("a repair cannot be verified without probes")
	}
	options.Answers.Unusable = map[string]string{}
	if options.Diagnose == nil {
		options.Diagnose = (&diagnoser{config: config, options: options.Options}).diagnose
	}
	a, err := newApplier(config, options.Progress)
	if err != nil {
		return nil, err
	}
	options.Timeout = cmp.Or(options.Timeout, DefaultTimeout)
	f := &fixer{applier: a, options: options, queue: newQueue(), scope: slices.Clone(options.Hooks)}
	ctx, deadline, cancel := withDeadline(ctx, options.Limit)
	defer cancel()
	if f.deadline = deadline; options.DryRun {
		err = f.dryRunAll(ctx)
	} else {
		err = f.run(ctx)
	}
	for _, j := range f.concluded {
		f.outcome.Attempts = append(f.outcome.Attempts, j.Attempt)
	}
	if err != nil && outOfTime(ctx) {
		err = timedOut(err)
	}
	if err != nil && len(f.outcome.Attempts) == 0 && f.outcome.Record == "" {
		return nil, err
	}
	return &f.outcome, err
}

// timedOut puts the reason before an error, and drops one that only echoes it.
func timedOut(err error) error {
	if errors.Is(err, context.Canceled) || errors.Is(err, ErrOutOfTime) {
		return ErrOutOfTime
	}
	return fmt.Errorf("%w: %w", ErrOutOfTime, err)
}

func (f *fixer) run(ctx context.Context) error {
	if err := f.open(ctx, f.options.StateDir); err != nil {
		return err
	}
	defer f.journal.close()
	f.journal.begin()
	err := f.resume(ctx)
	if err == nil {
		err = f.rounds(ctx)
	}
	for _, j := range f.queue.paused {
		j.end(Unverified, "the changes stand, but webhook %s refuses the new pods", j.blocker)
		j.podsPending = true
		f.conclude(j)
	}
	err = f.finish(ctx, err)
	unfinished := err != nil || f.halfDone.Load() || f.resumed && slices.ContainsFunc(f.concluded, func(j *job) bool { return j.Status == Declined })
	closing := f.journal.update(func(r *record) {
		r.Finished = !unfinished && !slices.ContainsFunc(r.Writes, func(e *entry) bool { return e.unsure })
	})
	if len(f.journal.entries())+f.journal.record.pending() > 0 {
		f.outcome.Record = f.journal.path()
	}
	return cmp.Or(err, closing)
}

// finish takes back what must not outlast a fix that has ended with an error or none.
// The last diagnosis has to be of the cluster as it is left.
func (f *fixer) finish(ctx context.Context, err error) error {
	interrupted := ctx.Err() != nil && !outOfTime(ctx)
	changed := !interrupted && f.withdraw(ctx)
	temporary := f.journal.temporary(nil)
	if left := cmp.Or(f.endTemporary(ctx, temporary), f.leftovers(ctx)); left != nil {
		return cmp.Or(err, left)
	}
	late := outOfTime(ctx) && len(f.concluded) > 0
	if !late && (err != nil || !changed && len(temporary) == 0) {
		return err
	}
	lasting, cancel := f.outlast(ctx, Grace)
	defer cancel()
	if failure := f.diagnose(lasting); failure != nil || slices.ContainsFunc(f.outcome.Findings, f.queue.open) && late {
		return cmp.Or(err, failure)
	}
	return nil
}

// resume tidies up after a fix that was killed, and lets its changes take
// effect: a rollout that is half done would be taken for a new fault.
func (f *fixer) resume(ctx context.Context) error {
	if err := f.endExemptions(ctx); err != nil {
		return err
	}
	var earlier job
	for _, e := range f.journal.entries() {
		earlier.Finding.Hooks = append(earlier.Finding.Hooks, e.Hooks...)
	}
	if f.resumed = len(earlier.Finding.Hooks) > 0; f.resumed {
		f.progress("going on with the unfinished fix of " + f.journal.record.Started.Local().Format(time.DateTime))
		f.awaitOthers(ctx, &earlier)
	}
	return f.endTemporary(ctx, f.journal.temporary(nil))
}

// awaitOthers waits for changes that this run did not make, or not all of.
func (f *fixer) awaitOthers(ctx context.Context, j *job) {
	f.observe(ctx, &job{Attempt: j.Attempt}, min(f.options.Timeout, 2*propagation))
}

func (f *fixer) diagnose(ctx context.Context) error {
	result, err := f.options.Diagnose(ctx, f.scope, !f.diagnosed && !f.resumed)
	if err == nil {
		f.outcome.Result, f.diagnosed = *result, true
	}
	return err
}

func (f *fixer) rounds(ctx context.Context) error {
	for {
		if err := f.diagnose(ctx); err != nil {
			return err
		}
		jobs, hopeless := f.queue.next(f.outcome.Findings)
		for _, j := range hopeless {
			f.conclude(j)
		}
		if len(jobs) == 0 {
			return nil
		}
		if confirmed, err := f.confirm(ctx, jobs); !confirmed {
			return err
		}
		var group errgroup.Group
		group.SetLimit(maxJobs)
		for _, j := range jobs {
			group.Go(func() error { f.work(ctx, j); return ctx.Err() })
		}
		err := group.Wait()
		for _, j := range jobs {
			f.widen(j.blocker)
			if j.unusable != nil {
				f.options.Answers.Unusable[j.unusable.object.String()] = j.unusable.Error()
			}
			if f.queue.done(j) {
				f.conclude(j)
			}
		}
		if err != nil {
			return err
		}
	}
}

func (f *fixer) conclude(j *job) { f.concluded = append(f.concluded, j) }

// confirm asks about the plans that have not been agreed to already.
func (f *fixer) confirm(ctx context.Context, jobs []*job) (bool, error) {
	var findings []diagnose.Finding
	for _, j := range jobs {
		if f.queue.firstSight(j.Finding) {
			findings = append(findings, j.Finding)
		}
	}
	if len(findings) == 0 || f.options.Confirm == nil {
		return true, nil
	}
	resume := f.deadline.suspend()
	confirmed, err := f.options.Confirm(ctx, findings)
	resume()
	if confirmed && err == nil {
		return true, nil
	}
	for _, j := range jobs {
		if j.applied {
			j.end(Unverified, "the changes stand, but the fix ended before they were verified")
			j.podsPending = true
		} else {
			j.Status = Declined
		}
		f.conclude(j)
	}
	return false, err
}

// work takes a job as far as it can go in this round. A job that is to be
// planned again is left without a status.
func (f *fixer) work(ctx context.Context, j *job) {
	if !j.applied {
		// Pods that are refused now would only be refused again, after a longer
		// back-off. A failed read shows again in what follows.
		if r, _ := f.replacement(ctx, f.replaced(j)); j.heldUpBy(r) != "" {
			j.blocker, j.Detail = r.refusedBy, "webhook "+r.refusedBy+" refuses its pods"
			return
		}
		f.progress(j.Finding.Backend + ": " + j.Finding.Plan.Summary)
		err := f.baseline(ctx, j)
		if err == nil {
			err = f.apply(ctx, j, f.options.Timeout)
		}
		if err != nil {
			f.handleWriteError(ctx, j, err)
			return
		}
	}
	f.progress("verifying " + j.Finding.Backend)
	f.verify(ctx, j)
	// While the backend may still be down, its next plan needs them as much.
	if j.Status != "" && j.Status != Progressed {
		_ = f.endTemporary(ctx, f.journal.temporary(j.Finding.Hooks)) // The end of the run tries again, and reports.
	}
}

// baseline notes what was so before a job's writes, and is not to be blamed on them.
func (f *fixer) baseline(ctx context.Context, j *job) (err error) {
	if j.old, err = f.oldPods(ctx, j.Finding.Plan.Changes); err == nil {
		j.failedBefore, err = f.failing(ctx, j)
	}
	return err
}

// handleWriteError deals with a plan that could not be applied in full.
func (f *fixer) handleWriteError(ctx context.Context, j *job, err error) {
	j.Detail = err.Error()
	blocked, isBlocked := errors.AsType[*blockedError](err)
	j.unusable, _ = errors.AsType[*unusableError](err)
	switch {
	case outOfTime(ctx):
		j.end(Failed, "%v", timedOut(err))
		f.rollBack(ctx, j)
	case ctx.Err() != nil:
		j.end(Failed, "interrupted; run fix to go on, or undo to go back")
	case errors.Is(err, errStale):
		// Another fix may be building on our writes, so they stay.
		f.progress(j.Detail)
		f.awaitOthers(ctx, j)
	case isBlocked && len(blocked.among(j.ours)) == 0:
		f.progress(j.Detail)
		if f.rollBack(ctx, j); j.Status == "" {
			j.blocker = blocked.Hook
		}
	case errors.Is(err, errNoStart), errors.Is(err, errIgnored):
		j.Status = RolledBack
		f.rollBack(ctx, j)
	case j.unusable != nil:
		f.progress(j.Detail)
		f.rollBack(ctx, j)
	default:
		j.Status = Failed
		f.rollBack(ctx, j)
	}
}

// widen adds a blocking webhook to a narrowed fix.
func (f *fixer) widen(webhook string) {
	if len(f.scope) > 0 && webhook != "" && !slices.Contains(f.scope, webhook) {
		f.scope = append(f.scope, webhook)
	}
}
