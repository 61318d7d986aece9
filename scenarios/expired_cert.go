package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// ExpiredCert comes on the first anniversary of the install. One certificate
// serves three kinds of hook, and the repair must reach them all.
var ExpiredCert = Scenario{
	Name:    "expired-cert",
	Summary: "The certificate made at install time has expired",
	Labels:  []string{Certificate, Conversion},

	Fixture: fixtures.App{Hooks: fixtures.Validating | fixtures.Mutating | fixtures.Conversion},
	Break:   Inject(faults.CertExpired),

	Symptoms: []Symptom{expired},

	Cause: diagnose.CertExpired,
}
