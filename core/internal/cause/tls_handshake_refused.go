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
	check: func(in *input) *Finding {
		if i := slices.IndexFunc(in.Answers, func(a backend.Answer) bool { return a.WantsClientCert }); i >= 0 {
			// The API server may have a certificate that we have not.
			if in.FailedCall == nil && (in.CallPassed() || in.Hooks[0].API != nil) {
				return nil
			}
			return found("%s demands a client certificate.", in.Subject()).
				because("%s turns away a client that has none", in.Answers[i].Who()).
				warningIf(in.FailedCall == nil).
				repairedBy(remedy.ByHand("make client certificates optional, or give the API server one in its admission configuration"))
		}
		f := found("%s refuses the API server's TLS handshake.", in.Subject()).
			repairedBy(remedy.ByHand("give the program a certificate to present, and let it accept TLS 1.2 or later with Go's default ciphers"))
		if refused := in.HandshakeWith(snapshot.Refused, snapshot.Dropped); refused != nil {
			return f.because("%s", describe(*refused))
		}
		if in.CallError.Symptom == symptom.HandshakeRefused && in.Sidecar() == "" {
			return f
		}
		return nil
	},
}
