package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/fixtures"
)

// ClientCertRequired asks for something that the API server presents only when it
// has an admission kubeconfig. Under TLS 1.3 the refusal comes after the client
// has finished its side of the handshake.
var ClientCertRequired = Scenario{
	Name:    "client-cert-required",
	Summary: "The server demands a client certificate",
	Labels:  []string{Protocol},

	Fixture: fixtures.App{Args: []string{"--require-client-cert"}},

	// Now and then Go puts words of its own before the alert, which the quote rules out.
	Symptoms: []Symptom{{ID: symptom.HandshakeRefused, Text: `{host}...": remote error: tls: certificate required`}},

	Cause: diagnose.TLSHandshakeRefused,
	Cure:  removeArgs("stop asking for a client certificate"),
}
