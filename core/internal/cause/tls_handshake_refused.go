package cause

import (
	"slices"

	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
)

var tlsHandshakeRefused = &Cause{
	ID: "tls-handshake-refused", Family: Protocol,
	Title:       "The backend refuses the API server's handshake",
	Explanation: "It offers no TLS version or cipher that the API server accepts, has no certificate to present, or demands a client certificate, which the API server sends to webhooks only when it is configured to.",
	Tell:        "The error begins with \"remote error: tls:\", and openssl s_client through kubectl port-forward gets the same alert.",
	Repair:      "Allow TLS 1.2 or later with Go's default ciphers, and make client certificates optional.",
	Symptoms:    Weights{symptom.HandshakeRefused: 9, symptom.ConnectionClosed: 2},
	check: func(q *input) *Finding {
		if i := slices.IndexFunc(q.Answers, func(a backend.Answer) bool { return a.WantsClientCert }); i >= 0 {
			// The API server may have a certificate that we have not.
			if q.FailedCall == nil && (q.CallPassed() || q.Hooks[0].API != nil) {
				return nil
			}
			return found("%s demands a client certificate.", q.Subject()).
				because("%s turns away a client that has none", q.Answers[i].Who()).
				warningIf(q.FailedCall == nil).
				repairedBy(remedy.ByHand("make client certificates optional, or give the API server one in its admission configuration"))
		}
		f := found("%s refuses the API server's TLS handshake.", q.Subject()).
			repairedBy(remedy.ByHand("give the program a certificate to present, and let it accept TLS 1.2 or later with Go's default ciphers"))
		if refused := q.HandshakeWith(snapshot.Refused, snapshot.Dropped); refused != nil {
			return f.because("%s", describe(*refused))
		}
		if q.CallError.Symptom == symptom.HandshakeRefused && q.Sidecar() == "" {
			return f
		}
		return nil
	},
}
