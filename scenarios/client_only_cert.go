package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// ClientOnlyCert was issued under the wrong profile.
var ClientOnlyCert = Scenario{
	Name:    "client-only-cert",
	Summary: "The certificate is for client authentication alone",
	Labels:  []string{Certificate},

	Break: Inject(faults.CertForClients),

	Symptoms: []Symptom{{ID: symptom.UnusableCert, Text: "x509: certificate specifies an incompatible key usage"}},

	Cause: diagnose.CertUnusable,
}
