package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// EmptyServiceByEndpoint is [EmptyService] on an API server that picks an
// endpoint itself. The fault is the same and the error is not.
var EmptyServiceByEndpoint = Scenario{
	Name:           "empty-service-by-endpoint",
	Summary:        "The Service selects no pod, on an API server that routes to endpoints",
	Labels:         []string{Routing},
	APIServerFlags: endpointRouting,

	Break: Inject(faults.WrongSelector),

	Symptoms: []Symptom{{ID: symptom.NoEndpoints, Text: `no endpoints available for service "{service}"`}},

	Cause:    diagnose.SelectorMatchesNothing,
	Mentions: []string{"{deployment}"},
}

// endpointRouting is how many managed clusters run.
var endpointRouting = map[string]string{"enable-aggregator-routing": "true"}
