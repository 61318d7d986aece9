package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/fixtures"
)

// CNOnlyCert is from a report against admission-webhook-server, whose script
// puts the Service's name in the Common Name alone. Go has ignored that field
// since 1.15. All that the reporter saw was the pod's side of the handshake.
var CNOnlyCert = Scenario{
	Name:    "cn-only-cert",
	Summary: "A script issues a certificate with a Common Name and no SAN",
	Labels:  []string{Reported, Certificate},

	Fixture: fixtures.App{Name: "admission-webhook-server", Service: "admission-webhook", Hooks: fixtures.Mutating},
	Prepare: func(s *Stage) error {
		template := pki.Server(s.Fixture.App.Host())
		template.DNSNames = nil
		return s.Fixture.Issue(template, s.Fixture.CA)
	},

	Symptoms: []Symptom{
		{ID: symptom.CommonNameOnly, Text: "x509: certificate relies on legacy Common Name field, use SANs instead"},
		badCertificateLogged,
	},

	Cause:    diagnose.CertNoSAN,
	Mentions: []string{"{host}"},
}
