package repair

import (
	"context"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/internal/cause"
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

// observation is one look at a repair.
type observation struct {
	replacement
	drift drift
	owned bool
	// unfilled is the write whose Secret waits for its owner, if any.
	unfilled *entry
	// harm is how a watched hook has stopped working.
	harm string
	// finding is what is wrong with the job's hooks, if anything.
	finding *diagnose.Finding
	// unchecked is a check that could not be made, if any.
	unchecked *snapshot.Unchecked
	// err is why the look could not be taken.
	err error
}

// state is the same for looks that show the same thing.
func (s observation) state() any {
	var id diagnose.ID
	if s.finding != nil {
		id = s.finding.Cause
	}
	return [...]any{id, s.awaited == "", s.unchecked == nil && s.err == nil, s.drift.rank(), s.harm == ""}
}

// clean reports whether a look shows no fault, and nothing still to come.
func (s observation) clean() bool {
	return s.err == nil && s.finding == nil && s.awaited == "" && !s.drift.putBack && s.unfilled == nil && s.harm == ""
}

// observe looks at a job's hooks until what it sees has lasted long enough to
// be a result, or the time is up.
func (f *fixer) observe(ctx context.Context, j *job, timeout time.Duration) observation {
	start := time.Now()
	diagnosed, unstuck := start, start
	var since time.Time
	last := observation{err: ErrOutOfTime}
	for backoff := polls; ; {
		final := time.Since(start) >= timeout
		now := f.look(ctx, j)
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
		if outOfTime(ctx) {
			return last // This look was cut short.
		}
		if since.IsZero() || now.state() != last.state() {
			since = time.Now()
		}
		last = now
		left, step := f.patience(j, now)-time.Since(since), backoff.Step()
		// These two last however the findings come and go, as they do while pods crash.
		if !now.stuck {
			unstuck = time.Now()
		}
		switch {
		case now.unfilled != nil && !now.drift.putBack:
			left = propagation - time.Since(start)
		case now.stuck:
			left = min(left, propagation-time.Since(unstuck))
		case now.clean():
			// Nothing is on its way, so there is no call to probe the backend briskly.
			step = polls.Cap
			if now.owned {
				left = max(left, ownerWatch-time.Since(start))
			}
		}
		if final || left <= 0 {
			return now
		}
		if err := pause(ctx, min(step, left)); err != nil {
			if !outOfTime(ctx) {
				now.err = err
			}
			return now
		}
	}
}

// look reads what has become of a job's writes and pods.
func (f *fixer) look(ctx context.Context, j *job) (s observation) {
	if s.drift, s.owned, s.err = f.drift(ctx, j.entries); s.err != nil {
		return s
	}
	if s.unfilled, s.err = f.unfilled(ctx, j.entries); s.err != nil {
		return s
	}
	if s.replacement, s.err = f.replacement(ctx, f.replaced(j)); s.err == nil {
		s.err = f.addNewPods(ctx, &s.replacement, j.old)
	}
	return s
}

// examine adds a fresh diagnosis of the job's hooks to an observation.
func (f *fixer) examine(ctx context.Context, j *job, s *observation) {
	result, err := f.options.Diagnose(ctx, objectsOf(j.Finding.Hooks), false)
	if s.err = err; err != nil {
		return
	}
	weight := 0
	for i, finding := range result.Findings {
		if w := j.weigh(finding); w > weight {
			s.finding, weight = &result.Findings[i], w
		}
	}
	for i, unchecked := range result.Unchecked {
		if !unchecked.Skipped && (s.unchecked == nil || unchecked.Permission == "") {
			s.unchecked = &result.Unchecked[i]
		}
	}
	// Old pods and new ones may disagree for other hooks too.
	if !s.starting {
		s.harm, s.err = f.harmed(ctx, j)
	}
}

// weigh says how much a finding tells about the job's repair: 0 for nothing.
func (j *job) weigh(finding diagnose.Finding) int {
	weight := 1
	switch {
	case !overlap(finding.Hooks, j.Finding.Hooks):
		return 0
	case finding.Severity == diagnose.Error:
		weight += 2
	case slices.Contains(finding.Plan.Needs, plan.Need{Flag: "warnings"}):
		return 0 // The hook works, and nobody has asked for more.
	}
	if j.persistsIn(&finding) {
		weight++
	}
	return weight
}

// persistsIn reports whether a finding is the job's own, and no milder than it was.
func (j *job) persistsIn(finding *diagnose.Finding) bool {
	return finding != nil && finding.Cause == j.Finding.Cause && (finding.Severity == diagnose.Error || j.Finding.Severity != diagnose.Error)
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

// patience is how long an observation must last to be a result.
func (f *fixer) patience(j *job, s observation) time.Duration {
	switch {
	case s.err != nil:
		return propagation
	case s.drift.putBack && !s.drift.fillable, j.heldUpBy(s.replacement) != "":
		return 0
	case s.finding != nil && s.drift.putBack, s.harm != "" && s.awaited == "":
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
	is := func(traits cause.Traits) bool { return cause.Has(finding.Cause, traits) }
	switch {
	case j.applied && j.persistsIn(&finding):
		// Mounts, owners and back-offs can take minutes to catch up.
		return never
	case rolling && !is(cause.RefusesPods|cause.LacksCertificate):
		// Old pods and new ones disagree. Only what stops the new ones counts.
		return never
	case rolling && !finding.Plan.Ready():
		return propagation
	case is(cause.Passing) && !finding.Plan.Ready():
		return never
	case is(cause.Lagging):
		return propagation
	case j.delegates() && is(cause.LacksCertificate|cause.LacksCABundle):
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
	return cause.Has(finding.Cause, cause.LacksCertificate)
}

// heldUpBy names another backend's webhook that refuses the job's new pods.
func (j *job) heldUpBy(s replacement) string {
	// A deadlock's plan gets the pods past whichever hook refuses them.
	if cause.Has(j.Finding.Cause, cause.RefusesPods) || slices.Contains(j.waited, s.refusedBy) || registers(j.Finding, s.refusedBy) {
		return ""
	}
	return s.refusedBy
}
