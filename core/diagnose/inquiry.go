package diagnose

import (
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
)

// inquiry is what a rule is given: the facts about one backend, and what a person
// has said.
type inquiry struct {
	*backend.Facts
	answers plan.Answers
	// census is nil for a cluster.
	census *census
	// promised are the Secrets into which a release has a certificate issued for
	// the backend's name.
	promised []string
}

func newInquiry(snap *snapshot.Snapshot, census *census, b *snapshot.Backend, answers plan.Answers) *inquiry {
	q := &inquiry{Facts: backend.Of(snap, b), census: census, answers: answers}
	if snap.Release != nil {
		forecast{q}.prepare()
	}
	return q
}
