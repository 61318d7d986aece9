package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// CertFromTheFuture shares most of its error with [ExpiredCert].
var CertFromTheFuture = Scenario{
	Name:    "cert-from-the-future",
	Summary: "The certificate was issued on a machine whose clock is ahead",
	Labels:  []string{Certificate},

	Break: Inject(faults.CertNotYetValid),

	Symptoms: []Symptom{{ID: symptom.OutsideValidity, Text: "x509: certificate has expired or is not yet valid: current time ... is before"}},

	Cause: diagnose.CertNotYetValid,
}
