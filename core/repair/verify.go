package repair

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
)

// How long a state must last before it is believed.
const (
	// settle outlasts the controllers' own reaction to a write.
	settle = 500 * time.Millisecond
	// ownerWatch is the time after a write in which an owner reverts it.
	ownerWatch = time.Second
	// propagation outlasts kube-proxy, and an owner that issues a certificate.
	propagation = 15 * time.Second
	never       = time.Duration(math.MaxInt64)
)

// rolloutLook is how often a rollout that is taking its time is diagnosed.
const rolloutLook = time.Second

// polls start briskly, since most repairs take effect at once.
var polls = wait.Backoff{Duration: 10 * time.Millisecond, Factor: 1.3, Cap: 500 * time.Millisecond, Steps: math.MaxInt}

// sight is one look at a repair.
type sight struct {
	rollout
	drift drift
	owned bool
	// finding is what is wrong with the job's hooks, if anything.
	finding *diagnose.Finding
	// unchecked is a check that could not be made, if any.
	unchecked *snapshot.Unchecked
	// err is why the look could not be taken.
	err error
}

// state is the same for looks that show the same thing.
func (s sight) state() [4]any {
	var cause diagnose.ID
	if s.finding != nil {
		cause = s.finding.Cause
	}
	return [4]any{cause, s.awaited == "", s.unchecked == nil && s.err == nil, s.drift.rank()}
}

// clean reports whether a look shows no fault, and nothing still to come.
func (s sight) clean() bool {
	return s.err == nil && s.finding == nil && s.awaited == "" && !s.drift.putBack
}

// observe looks at a job's hooks until what it sees has lasted long enough to
// be a result, or the time is up.
func (f *fixer) observe(ctx context.Context, j *job, timeout time.Duration) sight {
	start := time.Now()
	diagnosed := start
	var since time.Time
	var last sight
	for backoff := polls; ; {
		final := time.Since(start) >= timeout
		var now sight
		now.drift, now.owned, now.err = f.drift(ctx, j.entries)
		if now.err == nil {
			now.rollout, now.err = f.rollout(ctx, f.replaced(j))
		}
		if now.awaited != last.awaited && now.awaited != "" {
			f.progress("waiting for " + now.awaited)
		}
		switch {
		case now.err != nil:
		case now.awaited == "" || now.refusedBy != "" || final || time.Since(diagnosed) >= rolloutLook:
			f.examine(ctx, j, &now)
			diagnosed = time.Now()
		default:
			now.finding, now.unchecked = last.finding, last.unchecked
		}
		if since.IsZero() || now.state() != last.state() {
			since = time.Now()
		}
		last = now
		left, step := f.patience(j, now)-time.Since(since), backoff.Step()
		if now.clean() {
			// Nothing is on its way, so there is no call to probe the backend briskly.
			step = polls.Cap
			if now.owned {
				left = max(left, ownerWatch-time.Since(start))
			}
		}
		if final || left <= 0 {
			return now
		}
		if now.err = pause(ctx, min(step, left)); now.err != nil {
			return now
		}
	}
}

// examine adds a fresh diagnosis of the job's hooks to a sight.
func (f *fixer) examine(ctx context.Context, j *job, s *sight) {
	result, err := f.options.Diagnose(ctx, objectsOf(j.Finding.Hooks), false)
	if s.err = err; err != nil {
		return
	}
	for i, finding := range result.Findings {
		if overlap(finding.Hooks, j.Finding.Hooks) && (s.finding == nil || finding.Cause == j.Finding.Cause) {
			s.finding = &result.Findings[i]
		}
	}
	for i, unchecked := range result.Unchecked {
		if !unchecked.Skipped && (s.unchecked == nil || unchecked.Permission == "") {
			s.unchecked = &result.Unchecked[i]
		}
	}
}

// replaced lists what has to roll before the job's hooks can be judged. That
// includes the work of earlier plans, and of a fix that was killed.
func (f *fixer) replaced(j *job) []plan.Object {
	var objects []plan.Object
	add := func(object plan.Object) {
		if (isWorkload(object) || object.Kind == "Pod") && !slices.Contains(objects, bare(object)) {
			objects = append(objects, bare(object))
		}
	}
	for _, change := range j.Finding.Plan.Changes {
		add(change.Object)
	}
	for _, e := range f.journal.entries() {
		if overlap(e.Hooks, j.Finding.Hooks) {
			add(e.Object)
		}
	}
	return objects
}

// patience is how long a sight must last to be a result.
func (f *fixer) patience(j *job, s sight) time.Duration {
	switch {
	case s.err != nil:
		return propagation
	case s.drift.putBack && !s.drift.fillable, j.heldUpBy(s.rollout) != "":
		return 0
	case s.finding != nil && s.drift.putBack:
		return 2 * ownerWatch
	case s.finding != nil:
		return j.patienceWith(*s.finding, s.awaited != "")
	case s.awaited != "":
		return never
	case s.unchecked != nil && s.unchecked.Permission == "":
		return propagation
	default:
		return f.options.Watch
	}
}

func (j *job) patienceWith(finding diagnose.Finding, rolling bool) time.Duration {
	is := func(causes ...diagnose.ID) bool { return slices.Contains(causes, finding.Cause) }
	switch {
	case j.applied && is(j.Finding.Cause):
		// Mounts, owners and back-offs can take minutes to catch up.
		return never
	case rolling && !is(diagnose.SelfDeadlock) && !lacksCertificate(finding):
		// Old pods and new ones disagree. Only what stops the new ones counts.
		return never
	case is(diagnose.BackendStarting, diagnose.BackendDown) && !finding.Plan.Ready():
		return never
	case is(diagnose.Unexplained, diagnose.NotListening, diagnose.UnreachableFromAPIServer, diagnose.NetworkPolicy):
		return propagation
	case j.delegates() && (lacksCertificate(finding) || is(diagnose.CABundleMissing, diagnose.CABundleStale)):
		return propagation
	default:
		return settle
	}
}

// delegates reports whether the plan leaves it to an owner to issue a
// certificate: it empties or deletes a Secret, or writes a custom resource.
func (j *job) delegates() bool {
	return j.Finding.Plan.Issue == nil && slices.ContainsFunc(j.Finding.Plan.Changes, func(c plan.Change) bool {
		return isSecret(c.Object) || isCustom(c.Object)
	})
}

func lacksCertificate(finding diagnose.Finding) bool {
	return finding.Cause == diagnose.CertSecretMissing || finding.Cause == diagnose.CertSecretInvalid
}

// heldUpBy names another backend's webhook that refuses the job's new pods.
func (j *job) heldUpBy(s rollout) string {
	// A deadlock's plan gets the pods past whichever hook refuses them.
	if j.Finding.Cause == diagnose.SelfDeadlock || slices.Contains(j.waited, s.refusedBy) || registers(j.Finding, s.refusedBy) {
		return ""
	}
	return s.refusedBy
}

// verify judges a plan that has been applied, and takes it back if it did not
// help. It leaves the status empty if the job has to wait for another.
func (f *fixer) verify(ctx context.Context, j *job) {
	s := f.observe(ctx, j, f.options.Timeout)
	persists := s.finding != nil && s.finding.Cause == j.Finding.Cause
	switch {
	case s.err != nil && ctx.Err() != nil:
		j.end(Unverified, "the changes stand, but the fix was interrupted before they were verified")
	case s.err != nil:
		j.end(Unverified, "the changes stand, but could not be verified: %v", s.err)
	case s.drift.putBack && (!s.drift.fillable || s.finding != nil), persists && s.drift.what != "":
		j.end(Reverted, "%s", s.drift.what)
		j.Notes = append(j.Notes, "the lasting fix goes in: "+cmp.Or(j.Finding.Plan.Lasting, "whatever that writer takes its value from"))
		f.rollBack(ctx, j)
	case j.heldUpBy(s.rollout) != "":
		j.blocker = s.refusedBy
	case persists:
		j.end(RolledBack, "the cause was still there after %s%s", f.options.Timeout, stillAwaiting(s))
		f.rollBack(ctx, j)
	case s.finding != nil && s.finding.Severity == diagnose.Error && j.Finding.Severity == diagnose.Warning && !s.finding.Plan.Ready():
		j.end(RolledBack, "the hook worked before, and then failed with %s", s.finding.Cause)
		f.rollBack(ctx, j)
	case s.finding != nil && j.delegates() && lacksCertificate(*s.finding) && !lacksCertificate(j.Finding) && !s.finding.Plan.Ready():
		j.end(RolledBack, "the Secret's owner issued no new certificate")
		f.rollBack(ctx, j)
	case s.finding != nil && (s.awaited == "" || j.patienceWith(*s.finding, true) != never):
		j.end(Progressed, "that cause is gone, and %s shows behind it", s.finding.Cause)
	case s.awaited != "":
		j.end(Unverified, "the changes stand, but could not be verified in %s%s", f.options.Timeout, stillAwaiting(s))
	case s.unchecked != nil:
		j.end(Unverified, "the changes stand and no fault shows, but this was not checked: %s: %s", s.unchecked.What, s.unchecked.Reason)
	default:
		j.Status = Repaired
	}
	if j.Status == Repaired || j.Status == Progressed || j.Status == Unverified {
		f.keep(ctx, j, s)
	}
}

func stillAwaiting(s sight) string {
	if s.awaited == "" {
		return ""
	}
	return ", spent waiting for " + s.awaited
}

// keep settles the record of changes that stay. What an owner filled in at our
// prompting is part of the fix, and must not stop an undo.
func (f *fixer) keep(ctx context.Context, j *job, s sight) {
	if j.stopgap != "" {
		j.Notes = append(j.Notes, j.stopgap)
	}
	if s.drift.what == "" {
		return
	}
	j.Notes = append(j.Notes, s.drift.what)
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
	kept, err := f.takeBack(ctx, append(lasting, f.journal.temporary(j.Finding.Hooks)...), j.ours, false, f.options.Timeout)
	if j.Notes = append(j.Notes, kept...); err != nil {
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
