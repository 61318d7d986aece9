package scenarios

import (
	"context"
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/fixtures/server"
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

	Request: func(s *Stage) Request {
		app := s.Fixture.App
		return Request{
			Command: fmt.Sprintf("kubectl -n %s label configmap %s %s=true --dry-run=server  # should be denied",
				app.Namespace, snapshot.RootCA, server.DenyLabel),
			Try: func(ctx context.Context) error { return fixtures.CheckDenied(ctx, s.Client, app.Example()) },
		}
	},
	Symptoms: []Symptom{badCertificateLogged, {Text: fixtures.ErrAdmitted.Error()}},

	Cause: diagnose.CABundleStale,
}
