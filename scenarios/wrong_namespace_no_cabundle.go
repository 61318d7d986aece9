package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// WrongNamespaceNoCABundle has nothing to prove that the Service elsewhere is
// the right one. Repointing sends it admission data, so a person must say so.
var WrongNamespaceNoCABundle = Scenario{
	Name:    "wrong-namespace-no-cabundle",
	Summary: "A hook names the wrong namespace, and has no caBundle to check the right one against",
	Labels:  []string{Routing},

	Fixture: fixtures.App{Name: "quota-guard"},
	Break:   Inject(faults.CABundleReset, faults.WrongNamespace),

	Symptoms: []Symptom{serviceNotFound},

	Cause:    diagnose.WrongServiceRef,
	Mentions: []string{"{namespace}/{service}"},
	Cure:     set(plan.SetService, "{namespace}/{service}"),
}
