package cause

import (
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
)

// plaintext reports whether the backend answers without TLS, by the word of
// whichever probe got an answer.
func (q *input) plaintext() bool {
	return q.HandshakeWith(snapshot.Plaintext) != nil || q.Served == nil && (q.CallError.Symptom == symptom.HTTPResponse || q.Route() == snapshot.Plaintext)
}

// describeReviews narrows a finding to some hooks, and adds what their reviews got.
func describeReviews(f *Finding, hooks []*snapshot.Hook) *Finding {
	for _, hook := range hooks {
		if review := hook.Probes.Review; review.Failed() {
			f.because("a review sent to %q gets %s", hook.Path, review.Detail)
		}
	}
	return f.breaking(hooks)
}
