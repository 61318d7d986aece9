package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// EmptyService is a selector that matches nothing, on an API server that dials
// the ClusterIP. Compare [EmptyServiceByEndpoint].
var EmptyService = Scenario{
	Name:    "empty-service",
	Summary: "The Service selects no pod, so its ClusterIP refuses connections",
	Labels:  []string{Routing},

	Break: Inject(faults.WrongSelector),

	Symptoms: []Symptom{connectionRefused},

	Cause:    diagnose.SelectorMatchesNothing,
	Mentions: []string{"{deployment}"},
}
