package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/fixtures"
)

// SharedCertSecret is two operators in one namespace that both kept their
// scaffolding's name for the Secret. Reissuing it would break the other one.
var SharedCertSecret = Scenario{
	Name:    "shared-cert-secret",
	Summary: "Two operators mount one Secret, whose certificate is for the other",
	Labels:  []string{Certificate},

	Fixture: fixtures.App{Secret: "webhook-server-cert"},
	Prepare: func(s *Stage) error {
		other, err := s.Neighbour(fixtures.App{Name: "other-operator", Secret: s.Fixture.App.Secret})
		if err != nil {
			return err
		}
		s.Fixture.Secret.Data, s.Fixture.CABundle, other.Secret = other.Secret.Data, other.CABundle, nil
		return nil
	},

	Symptoms: []Symptom{{ID: symptom.WrongName, Text: "x509: certificate is valid for other-operator, ..., not {host}"}},

	Cause:    diagnose.CertSecretShared,
	Mentions: []string{"{secret}", "other-operator"},
}
