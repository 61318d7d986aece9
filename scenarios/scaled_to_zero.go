package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// ScaledToZero is often the work of a tool that saves money overnight.
var ScaledToZero = Scenario{
	Name:    "scaled-to-zero",
	Summary: "The webhook's Deployment is scaled to zero",
	Labels:  []string{Backend},

	Break: Inject(faults.ScaledToZero),

	Symptoms: []Symptom{connectionRefused},

	Cause:    diagnose.BackendDown,
	Mentions: []string{"{deployment}"},
}
