package cause

import (
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/prose"
)

var caBundleMissing = &Cause{
	ID: "cabundle-missing", Family: Trust, Traits: LacksCABundle | Absence,
	Title:       "The hook has no caBundle",
	Explanation: "Whatever fills it has not run, or a re-apply of the manifests emptied it. The API server then uses its system roots, which sign no Service's name.",
	Tell:        "The registration's clientConfig has no caBundle.",
	Repair:      trustRepair,
	Symptoms:    Weights{symptom.UnknownAuthority: 8, symptom.PeerRejectedCert: 6},
	Clues:       []symptom.Clue{symptom.EmptyBundle, symptom.FreshInstall},
	check: func(in *input) *Finding {
		hooks := in.hooksNotTrusting(func(h *snapshot.Hook) bool { return len(h.CABundle.Certs) == 0 && in.BrokenInjection(h) == "" })
		if len(hooks) == 0 {
			return nil
		}
		return in.completeTrustFinding(found("The caBundle of %s is empty, so the API server trusts only public CAs.", prose.Registrations(hooks)), hooks)
	},
}
