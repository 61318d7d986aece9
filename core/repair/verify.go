package repair

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/snapshot"
)

// verify judges a plan that has been applied, and takes it back if it did not
// help. It leaves the status empty if the job has to wait for another.
func (f *fixer) verify(ctx context.Context, j *job) {
	start := time.Now()
	s := f.observe(ctx, j, f.options.Timeout)
	spent := min(time.Since(start), f.options.Timeout).Round(100 * time.Millisecond)
	persists := j.persistsIn(s.finding)
	// What stops the new pods may be a second cause, which the next plan repairs.
	uncovered := s.finding != nil && !persists && s.finding.Plan.Ready() && (s.stuck || j.patienceWith(*s.finding, true) != never)
	switch {
	case s.err != nil && ctx.Err() != nil && !outOfTime(ctx):
		j.end(Unverified, "the changes stand, but the fix was interrupted before they were verified")
	case s.err != nil:
		j.end(Unverified, "the changes stand, but could not be verified: %v", s.err)
	case s.drift.putBack && (!s.drift.fillable || s.finding != nil), persists && s.drift.what != "":
		j.end(Reverted, "%s", s.drift.what)
		j.Notes = append(j.Notes, "the lasting fix goes in: "+cmp.Or(j.Finding.Plan.Lasting, "whatever that writer takes its value from"))
	case j.heldUpBy(s.replacement) != "":
		j.blocker = s.refusedBy
	case s.unfilled != nil:
		j.end(RolledBack, "%s stayed empty for %s: %v", s.unfilled.Object, spent, errIgnored)
		j.unusable = ignored(s.unfilled.Object)
	case s.harm != "":
		j.end(RolledBack, "%s", s.harm)
	case s.starting && !uncovered:
		j.end(RolledBack, "%v: %s", errNoStart, s.obstacle(spent))
	case persists:
		j.end(RolledBack, "the cause was still there after %s%s", spent, stillAwaiting(s))
	case s.finding != nil && s.finding.Severity == diagnose.Error && j.Finding.Severity == diagnose.Warning && !s.finding.Plan.Ready():
		j.end(RolledBack, "the hook worked before, and then failed with %s", s.finding.Cause)
	case s.finding != nil && j.delegates() && lacksCertificate(*s.finding) && !lacksCertificate(j.Finding) && !s.finding.Plan.Ready():
		j.end(RolledBack, "the Secret's owner issued no new certificate")
	case s.finding != nil && (s.awaited == "" || uncovered):
		j.podsPending = s.starting
		j.end(Progressed, "that cause is gone, and %s shows behind it", s.finding.Cause)
	case s.awaited != "":
		j.end(Unverified, "the changes stand, but could not be verified in %s%s", spent, stillAwaiting(s))
	case s.unchecked != nil:
		j.end(Unverified, "the changes stand and no fault shows, but this was not checked: %s: %s", s.unchecked.What, s.unchecked.Reason)
	default:
		j.Status = Repaired
	}
	switch {
	case j.Status == RolledBack || j.Status == Reverted:
		f.rollBack(ctx, j)
	case j.Status != "":
		f.keep(ctx, j, s)
	}
}

// obstacle says all that is known of why the new pods are not ready.
func (s observation) obstacle(spent time.Duration) string {
	switch {
	case s.why != "":
		return s.why
	case s.finding != nil:
		return fmt.Sprintf("waited %s for %s, and %s shows", spent, s.awaited, s.finding.Cause)
	default:
		return fmt.Sprintf("waited %s for %s", spent, s.awaited)
	}
}

// withdraw takes back the jobs that ended with their new pods waiting for another
// repair, if that has not come.
func (f *fixer) withdraw(ctx context.Context) (withdrawn bool) {
	lasting, cancel := f.outlast(ctx, Grace)
	defer cancel()
	for i, j := range slices.Backward(f.concluded) {
		if !j.podsPending || slices.ContainsFunc(f.concluded[i+1:], func(later *job) bool {
			// Whatever stands was built on this one.
			return overlap(later.Finding.Hooks, j.Finding.Hooks) && slices.Contains([]Status{Repaired, Progressed, Unverified}, later.Status)
		}) {
			continue
		}
		if s := f.look(lasting, j); s.err == nil && s.starting {
			j.end(RolledBack, "%v: %s", errNoStart, cmp.Or(s.why, j.Detail))
			j.Notes = slices.DeleteFunc(j.Notes, func(note string) bool { return note == j.stopgap })
			f.rollBack(ctx, j)
			withdrawn = true
		}
	}
	return withdrawn
}

func stillAwaiting(s observation) string {
	if s.awaited == "" {
		return ""
	}
	return ", spent waiting for " + s.awaited
}

// keep settles the record of changes that stay. What an owner filled in at our
// prompting is part of the fix, and must not stop an undo.
func (f *fixer) keep(ctx context.Context, j *job, s observation) {
	if j.stopgap != "" {
		j.Notes = append(j.Notes, j.stopgap)
	}
	if s.drift.what == "" {
		return
	}
	j.Notes = append(j.Notes, s.drift.what)
	ctx, cancel := f.outlast(ctx, Grace)
	defer cancel()
	for _, e := range j.entries {
		live, err := f.get(ctx, e.Object)
		if err == nil {
			err = f.adopt(e, live, func(field field) bool { return fillable(e.Object, field.Path) })
		}
		if err != nil {
			j.Notes = append(j.Notes, "undo may take that for a later change: "+err.Error())
		}
	}
}

// rollBack takes back a job's writes, but for fields that others have changed.
func (f *fixer) rollBack(ctx context.Context, j *job) {
	lasting := slices.DeleteFunc(slices.Clone(j.entries), func(e *entry) bool { return e.Temporary })
	// Waiting for pods must leave time for the writes that come after it.
	waiting, cancel := f.outlast(ctx, Grace/2)
	defer cancel()
	ctx, cancel = f.outlast(ctx, Grace)
	defer cancel()
	kept, err := f.takeBack(ctx, waiting, append(lasting, f.journal.temporary(j.Finding.Hooks)...), j.ours, false, f.options.Timeout)
	if j.Notes = slices.Concat(j.Notes, kept, f.stopped(ctx, j)); err != nil {
		f.halfDone.Store(true)
		j.end(Failed, "%s; rolling back failed too, so run undo: %v", j.Detail, err)
	}
}

func overlap(a, b []snapshot.HookRef) bool {
	return slices.ContainsFunc(a, func(hook snapshot.HookRef) bool { return slices.Contains(b, hook) })
}

// registers reports whether a finding concerns the webhook with a name.
func registers(finding diagnose.Finding, webhook string) bool {
	return slices.ContainsFunc(finding.Hooks, func(hook snapshot.HookRef) bool { return hook.Name == webhook })
}

func objectsOf(hooks []snapshot.HookRef) []string {
	names := make([]string, len(hooks))
	for i, hook := range hooks {
		names[i] = hook.Object
	}
	slices.Sort(names)
	return slices.Compact(names)
}
