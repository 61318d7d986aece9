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
	check: func(q *input) *Finding {
		hooks := q.untrusting(func(h *snapshot.Hook) bool { return len(h.CABundle.Certs) > 0 })
		// A certificate that is early by our clock alone verifies for the API server.
		if len(hooks) == 0 || q.Chain != nil && backend.SignaturePath(q.Chain[0], q.Chain[1:], hooks[0].CABundle.Certs) != nil {
			return nil
		}
		ca := hooks[0].CABundle.Certs[0]
		f := found("The caBundle of %s did not sign the certificate of %s.", prose.Registrations(hooks), q.Subject()).
			because("it holds CA %s, issued on %s", prose.Subject(ca), prose.Date(ca.NotBefore))
		return q.distrust(f, hooks)
	},
	inFiles: manifestCheck.bundleStale,
}

func (q manifestCheck) bundleStale() *Finding {
	hooks := q.untrusting(func(h *snapshot.Hook) bool { return len(h.CABundle.Certs) > 0 && q.injectionFault(h) == "" })
	if len(hooks) == 0 {
		return nil
	}
	ca := hooks[0].CABundle.Certs[0]
	f := found("The caBundle of %s will not verify the certificate of %s.", briefly(hooks), q.Subject()).
		because("it holds CA %s, valid from %s to %s", prose.Subject(ca), prose.Date(ca.NotBefore), prose.Date(ca.NotAfter))
	switch {
	case q.Chain != nil && backend.SignaturePath(q.Chain[0], q.Chain[1:], hooks[0].CABundle.Certs) != nil:
		return nil // The CA is the right one, and an earlier cause has said what ails it.
	case q.Chain != nil:
		f.because("%s was issued by %s, with another key", q.Origin, prose.Issuer(q.Chain[0])).warningIf(q.Secret.Mount == nil)
	case q.selfSigned(q.Certificate()):
		f.because("Certificate %s will sign itself, with a new key", q.Certificate().Name)
	}
	return q.distrust(f, hooks)
}
