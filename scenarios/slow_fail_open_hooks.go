package scenarios

import (
	"context"
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/fixtures"
)

// SlowFailOpenHooks names no hook in its error. Each one fails open, as it should,
// but mutating hooks are called in turn and the request runs out of time first.
// Leader election, with its short timeouts, is the usual victim.
var SlowFailOpenHooks = Scenario{
	Name:    "slow-fail-open-hooks",
	Summary: "Three slow fail-open hooks together use up a request's timeout",
	Labels:  []string{Backend},

	Fixture: fixtures.App{Hooks: fixtures.Mutating, Args: []string{"--delay=1m"}},
	Prepare: func(s *Stage) error {
		hook := s.Fixture.Mutating.Webhooks[0]
		hook.FailurePolicy, hook.TimeoutSeconds = new(admissionv1.Ignore), new(int32(1))
		s.Fixture.Mutating.Webhooks = nil
		for _, name := range []string{"labels", "limits", "sidecars"} {
			hook.Name = name + "." + s.Fixture.App.Group
			s.Fixture.Mutating.Webhooks = append(s.Fixture.Mutating.Webhooks, hook)
		}
		return nil
	},

	Request:  createInAHurry,
	Symptoms: []Symptom{{ID: symptom.Timeout, Text: "the server was unable to return a response in the time allotted"}},

	Cause: diagnose.SlowWebhook,
	Cure:  speedUp,
}

// createInAHurry leaves the timing to the server. With --request-timeout the
// client would give up at the same moment, and say so first.
func createInAHurry(s *Stage) Request {
	const body = `{"metadata":{"name":"` + fixtures.ExampleName + `"}}`
	path := "/api/v1/namespaces/" + s.Fixture.App.Namespace + "/configmaps?dryRun=All&timeout=2s"
	return Request{
		Command: fmt.Sprintf("echo '%s' | kubectl create --raw '%s' -f -", body, path),
		Try: func(ctx context.Context) error {
			return s.Client.CoreV1().RESTClient().Post().RequestURI(path).
				SetHeader("Content-Type", "application/json").Body([]byte(body)).Do(ctx).Error()
		},
	}
}
