package repair

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
)

// maxTries bounds how often one cause of one backend is worked on, so that
// repairs which undo each other come to an end.
const maxTries = 3

// fault identifies a finding from one diagnosis to the next.
type fault struct {
	backend string
	cause   diagnose.ID
}

func faultOf(finding diagnose.Finding) fault { return fault{finding.Backend, finding.Cause} }

// queue decides which findings each round works on. It talks to no cluster.
type queue struct {
	tries map[fault]int
	// reasons holds why the last try came to nothing.
	reasons map[fault]string
	// closed faults are not tried again. One with no cause closes its backend.
	closed sets.Set[fault]
	// detours holds, for a closed fault, the object that a new plan would have to spare.
	detours map[fault]plan.Object
	// waits holds, for a backend, the webhook that blocks its repair.
	waits map[string]string
	// waited holds every webhook that a backend has waited for.
	waited map[string][]string
	// paused jobs are applied, but another backend's webhook refuses their pods.
	paused []*job
	seen   sets.Set[string]
}

func newQueue() *queue {
	return &queue{
		tries: map[fault]int{}, reasons: map[fault]string{}, closed: sets.New[fault](), detours: map[fault]plan.Object{},
		waits: map[string]string{}, waited: map[string][]string{}, seen: sets.New[string](),
	}
}

func (q *queue) open(finding diagnose.Finding) bool {
	spared, detour := q.detours[faultOf(finding)]
	detour = detour && !slices.ContainsFunc(finding.Plan.Changes, func(c plan.Change) bool { return bare(c.Object) == spared })
	return finding.Plan.Ready() && (detour || !q.closed.Has(faultOf(finding))) && !q.closed.Has(fault{backend: finding.Backend})
}

func (q *queue) isPaused(finding diagnose.Finding) bool {
	return slices.ContainsFunc(q.paused, func(j *job) bool { return overlap(j.Finding.Hooks, finding.Hooks) })
}

// next returns the jobs that can run side by side now, and those that never will.
func (q *queue) next(findings []diagnose.Finding) (jobs, hopeless []*job) {
	// Giving up on one finding can doom another that waits for it.
	for given := -1; len(jobs) == 0 && given < len(hopeless); {
		given = len(hopeless)
		claimed := sets.New[string]()
		for _, finding := range findings {
			if !q.open(finding) || q.isPaused(finding) || claimed.HasAny(claims(finding.Plan)...) {
				continue
			}
			switch j := q.admit(finding, findings); {
			case j == nil:
			case j.Status != "":
				q.closed.Insert(faultOf(finding))
				delete(q.detours, faultOf(finding))
				hopeless = append(hopeless, j)
			default:
				claimed.Insert(claims(finding.Plan)...)
				jobs = append(jobs, j)
			}
		}
	}
	q.paused = slices.DeleteFunc(q.paused, func(j *job) bool {
		if q.blockerOf(j.Finding.Backend, findings) != nil {
			return false
		}
		delete(q.waits, j.Finding.Backend)
		j.waited, j.blocker = q.waited[j.Finding.Backend], ""
		jobs = append(jobs, j)
		return true
	})
	return jobs, hopeless
}

// admit returns a finding's job, which has a status if it is hopeless, or nil
// if the finding has to wait for another.
func (q *queue) admit(finding diagnose.Finding, findings []diagnose.Finding) *job {
	j, fault := newJob(finding), faultOf(finding)
	j.waited = q.waited[finding.Backend]
	if q.tries[fault] >= maxTries {
		j.end(Failed, "gave up after %d tries: %s", maxTries, cmp.Or(q.reasons[fault], "the cause keeps coming back"))
		return j
	}
	switch blocker := q.blockerOf(finding.Backend, findings); {
	case blocker == nil:
	case q.circular(finding.Backend, findings):
		j.ours = append(j.ours, blocker.Hooks...)
	case q.open(*blocker) || q.isPaused(*blocker):
		return nil
	default:
		j.end(Failed, "%s; repair its %s at %s first", q.reasons[fault], blocker.Cause, blocker.Backend)
	}
	delete(q.waits, finding.Backend)
	return j
}

// blockerOf returns the other finding that a backend waits for, if any.
func (q *queue) blockerOf(backend string, findings []diagnose.Finding) *diagnose.Finding {
	for i, finding := range findings {
		if webhook, ok := q.waits[backend]; ok && finding.Backend != backend && finding.Severity == diagnose.Error && registers(finding, webhook) {
			return &findings[i]
		}
	}
	return nil
}

// circular reports whether a backend waits, through others, for itself.
func (q *queue) circular(backend string, findings []diagnose.Finding) bool {
	at := backend
	for range findings {
		blocker := q.blockerOf(at, findings)
		if blocker == nil {
			return false
		}
		if at = blocker.Backend; at == backend {
			return true
		}
	}
	return false
}

// done takes in a job after its round, and reports whether it has ended.
func (q *queue) done(j *job) bool {
	fault := faultOf(j.Finding)
	if j.blocker != "" {
		q.waits[fault.backend] = j.blocker
	}
	// Meeting a blocker for the first time is progress, not a try.
	if j.blocker == "" || slices.Contains(q.waited[fault.backend], j.blocker) {
		q.tries[fault]++
	} else {
		q.waited[fault.backend] = append(q.waited[fault.backend], j.blocker)
	}
	switch j.Status {
	case Repaired, Progressed:
		delete(q.reasons, fault)
	case Unverified:
		// What shows next may be no more than these changes taking effect.
		fault.cause = ""
		q.closed.Insert(fault)
	case "":
		q.reasons[fault] = j.Detail
		if j.applied {
			q.paused = append(q.paused, j)
		} else if j.blocker == "" && j.unusable == nil && j.Writes > 0 {
			j.end(Progressed, "applied in part, because %s", j.Detail)
		}
	default:
		q.closed.Insert(fault)
		if delete(q.detours, fault); j.unusable != nil && j.Status == RolledBack {
			q.detours[fault] = bare(j.unusable.object)
		}
	}
	return j.Status != ""
}

// claims lists what a plan writes. Each webhook of a configuration stands alone.
func claims(p plan.Plan) []string {
	var claims []string
	for _, change := range p.Changes {
		whole := len(change.Edits) == 0
		for _, edit := range change.Edits {
			if len(edit.Path) > 2 && edit.Path[0].Key == "webhooks" {
				claims = append(claims, change.Object.String()+" "+edit.Path[:2].String())
			} else {
				whole = true
			}
		}
		if whole {
			claims = append(claims, change.Object.String())
		}
	}
	return claims
}

// firstSight reports whether a person has yet to be shown a finding's changes,
// and takes it that they now will be.
func (q *queue) firstSight(finding diagnose.Finding) bool {
	parts := []any{faultOf(finding)}
	for _, change := range finding.Plan.Changes {
		parts = append(parts, change.Action, change.Object.String())
		for _, edit := range change.Edits {
			if isNudge(change.Object, edit) {
				edit.To = nil // It is a time, and differs in every diagnosis.
			}
			parts = append(parts, edit.Path.String(), edit.From, edit.To, edit.Issued)
		}
	}
	key := fmt.Sprintln(parts...)
	first := !q.seen.Has(key)
	q.seen.Insert(key)
	return first
}
