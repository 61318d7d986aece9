package cause

import (
	"slices"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/prose"
)

const trustRepair = "Adds the CA that is kept beside the certificate in the cluster, keeping the bundle's other valid CAs. " +
	"If the cluster has no such CA, has the certificate reissued. What an endpoint presents is never trusted."

// untrusting lists the hooks that are known not to trust the backend, and whose
// caBundle is of a kind. Without a certificate to check, only some are known.
func (q *input) untrusting(kind func(*snapshot.Hook) bool) []*snapshot.Hook {
	if q.Chain != nil {
		return lists.Filter(q.Distrusting, kind)
	}
	return lists.Filter(q.Hooks, func(h *snapshot.Hook) bool {
		switch {
		case !h.Verified() || !kind(h):
			return false
		case slices.Contains(q.FailingWith(symptom.UnknownAuthority), h):
			return q.External() || len(h.CABundle.Certs) == 0
		case h.CABundle.Empty():
			// No public CA signs a Service's name.
			return h.URL == "" && !q.CallPassed()
		}
		return len(h.CABundle.Certs) == 0
	})
}

// distrust completes a finding about the caBundle.
func (q *input) distrust(f *Finding, hooks []*snapshot.Hook) *Finding {
	if q.Chain != nil {
		hooks = q.Distrusting
		f.because("%s was issued by %s", q.Origin, prose.Issuer(q.Chain[0]))
		q.latent(f)
	}
	return f.breaking(hooks).repairedBy(q.remedy.RestoreTrust())
}
