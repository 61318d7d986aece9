package cause

import (
	"slices"

	"github.com/tenterhook/tenterhook/core/snapshot"
)

// awaited reports whether the store's provider is at work on it right now, or is
// the backend itself and has yet to run.
func (q *input) awaited() bool {
	job := q.Job()
	return job != nil && job.Replicas > 0 && q.NoEndpoints() ||
		!q.Secret.Absent && len(q.Secret.Entries) == 0 && q.SelfManager() != nil && (q.startingPod() != nil || !slices.ContainsFunc(q.Pods, (*snapshot.Pod).Running))
}

// latent makes a warning of a fault that the running pods have not met yet.
func (q *input) latent(f *Finding) *Finding {
	if q.Working {
		f.because("the running pods still serve an earlier certificate, so this shows when they are replaced")
	}
	return f.warningIf(q.Working)
}
