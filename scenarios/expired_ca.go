package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// ExpiredCA gives the error of [ExpiredCert], about a date that is not in the
// certificate.
var ExpiredCA = Scenario{
	Name:    "expired-ca",
	Summary: "The CA has expired under a certificate that is still valid",
	Labels:  []string{Trust},

	Break: Inject(faults.CAExpired),

	Symptoms: []Symptom{expired},

	Cause: diagnose.CAExpired,
}
