package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/fixtures"
)

// EmptyCertSecret is a report against admission-webhook-server. The chart reads
// its certificate from files that were not there, and rendered an empty Secret
// and an empty caBundle without complaint.
var EmptyCertSecret = Scenario{
	Name:    "empty-cert-secret",
	Summary: "A chart renders an empty certificate, and the server crashes on it",
	Labels:  []string{Reported, Certificate},

	Fixture: fixtures.App{Namespace: "tools", Name: "admission-webhook-server", Service: "admission-webhook", Hooks: fixtures.Mutating},
	Prepare: func(s *Stage) error {
		f := s.Fixture
		f.Secret.Data = map[string][]byte{f.App.CertKey: {}, f.App.KeyKey: {}}
		f.CABundle = nil
		return nil
	},
	Stuck: true,

	Symptoms: []Symptom{
		{ID: symptom.UnreadablePEM, In: CrashLog, Text: "tls: failed to find any PEM data in certificate input"},
		connectionRefused,
	},

	Cause:    diagnose.CertSecretInvalid,
	Mentions: []string{"{secret}"},
}
