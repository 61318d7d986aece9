package scenarios

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// SilentlySkipped gives no error to anyone. The policy is simply not enforced.
var SilentlySkipped = Scenario{
	Name:    "silently-skipped",
	Summary: "A fail-open hook cannot be called, so everything is admitted",
	Labels:  []string{Trust},

	Prepare: func(s *Stage) error {
		s.Fixture.Validating.Webhooks[0].FailurePolicy = new(admissionv1.Ignore)
		return nil
	},
	Break: Inject(faults.CARotated),

	Request:  createDenied,
	Symptoms: []Symptom{badCertificateLogged, {Text: fixtures.ErrAdmitted.Error()}},

	Cause: diagnose.CABundleStale,
}
