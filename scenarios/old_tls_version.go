package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/fixtures"
)

// OldTLSVersion is a server on a runtime that predates TLS 1.2, the lowest version
// that the API server speaks.
var OldTLSVersion = Scenario{
	Name:    "old-tls-version",
	Summary: "The server speaks nothing newer than TLS 1.1",
	Labels:  []string{Protocol},

	Fixture: fixtures.App{Args: []string{"--tls-max-version=1.1"}},

	Symptoms: []Symptom{{ID: symptom.HandshakeRefused, Text: "remote error: tls: protocol version not supported"}},

	Cause: diagnose.TLSHandshakeRefused,
	Cure:  removeArgs("let the server speak TLS 1.2 or later"),
}
