package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/fixtures"
)

// CertForOtherNamespace is from a report against admission-webhook-server. The
// certificate is made for the namespace in the instructions, and the chart is
// installed without --namespace.
var CertForOtherNamespace = Scenario{
	Name:    "cert-for-other-namespace",
	Summary: "The certificate was issued for the same Service in another namespace",
	Labels:  []string{Reported, Certificate},

	Fixture: fixtures.App{Name: "admission-webhook-server", Service: "admission-webhook", Hooks: fixtures.Mutating},
	Prepare: func(s *Stage) error {
		return s.Fixture.Issue(pki.Server(s.Fixture.App.Service+".tools.svc"), s.Fixture.CA)
	},

	Symptoms: []Symptom{
		{ID: symptom.WrongName, Text: "x509: certificate is valid for {service}.tools.svc, not {host}"},
		badCertificateLogged,
	},

	Cause:    diagnose.CertNameMismatch,
	Mentions: []string{"{service}.tools.svc", "{host}"},
}
