package cause

import (
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/prose"
)

var caBundleMissing = &Cause{
	ID: "cabundle-missing", Family: Trust, Traits: LacksCABundle,
	Title:       "The hook has no caBundle",
	Explanation: "Whatever fills it has not run, or a re-apply of the manifests emptied it. The API server then uses its system roots, which sign no Service's name.",
	Tell:        "The registration's clientConfig has no caBundle.",
	Repair:      trustRepair,
	Symptoms:    Weights{symptom.UnknownAuthority: 8, symptom.PeerRejectedCert: 6},
	Clues:       []symptom.Clue{symptom.EmptyBundle, symptom.FreshInstall},
	check: func(q *input) *Finding {
		hooks := q.untrusting(func(h *snapshot.Hook) bool { return len(h.CABundle.Certs) == 0 })
		if len(hooks) == 0 {
			return nil
		}
		return q.distrust(found("The caBundle of %s is empty, so the API server trusts only public CAs.", prose.Registrations(hooks)), hooks)
	},
	inFiles: manifestCheck.bundleMissing,
}

func (q manifestCheck) bundleMissing() *Finding {
	return q.unfilled(q.untrusting(func(h *snapshot.Hook) bool { return h.CABundle.Empty() && q.injectionFault(h) == "" }),
		"The caBundle of %s is empty, and nothing is set to fill it.")
}
