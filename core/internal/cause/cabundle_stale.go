package cause

import (
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/prose"
)

var caBundleStale = &Cause{
	ID: "cabundle-stale", Family: Trust, Traits: LacksCABundle,
	Title:       "The caBundle holds another CA",
	Explanation: "The certificate was reissued under a new CA and the caBundle was not updated, or a re-apply put an old one back.",
	Tell:        "openssl verify fails for the Secret's certificate against the caBundle, and the pods serve that same certificate.",
	Repair:      trustRepair,
	Symptoms:    Weights{symptom.UnknownAuthority: 9, symptom.PeerRejectedCert: 9, symptom.DiscoveryFailed: 3},
	Clues:       []symptom.Clue{symptom.SameIssuerName, symptom.Upgraded},
	check: func(in *input) *Finding {
		hooks := in.hooksNotTrusting(func(h *snapshot.Hook) bool { return len(h.CABundle.Certs) > 0 && in.BrokenInjection(h) == "" })
		// A certificate that is early by our clock alone verifies for the API server.
		if len(hooks) == 0 || in.Chain != nil && backend.SignaturePath(in.Chain[0], in.Chain[1:], hooks[0].CABundle.Certs) != nil {
			return nil
		}
		ca := hooks[0].CABundle.Certs[0]
		f := found("The caBundle of %s did not sign the certificate of %s.", prose.Registrations(hooks), in.Subject()).
			because("it holds CA %s, issued on %s", prose.Subject(ca), prose.Date(ca.NotBefore))
		if in.selfSigned() {
			f.because("Certificate %s will sign itself, with a new key", in.Certificate().Name)
		}
		return in.completeTrustFinding(f, hooks).given(in.ChainCertainty)
	},
}
