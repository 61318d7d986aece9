package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/fixtures"
)

// WebhooksSwitchedOff is a chart whose switch stops the server and still renders
// the configuration.
var WebhooksSwitchedOff = Scenario{
	Name:    "webhooks-switched-off",
	Summary: "The operator runs with its webhooks off, and they are still registered",
	Labels:  []string{Backend},

	Fixture: fixtures.App{Args: []string{"--enable-webhooks=false"}},

	Symptoms: []Symptom{connectionRefused},

	Cause: diagnose.NotListening,
	Cure:  allow(plan.AllowDeleteRegistration),
}
