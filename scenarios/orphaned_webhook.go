package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// OrphanedWebhook is what is left when an operator registers its own hooks at
// run time, so that uninstalling its chart does not remove them.
var OrphanedWebhook = Scenario{
	Name:    "orphaned-webhook",
	Summary: "An operator is uninstalled and its webhooks are left behind",
	Labels:  []string{Routing},

	Fixture: fixtures.App{Name: "policy-engine", Hooks: fixtures.Validating | fixtures.Mutating},
	Break:   Inject(faults.Uninstalled),

	Symptoms: []Symptom{serviceNotFound},

	Cause: diagnose.OrphanedRegistration,
	Cure:  allow(plan.AllowDeleteRegistration),
}
