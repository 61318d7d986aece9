package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// WrongServicePort is a chart value that reaches the Service and not the hook.
var WrongServicePort = Scenario{
	Name:    "wrong-service-port",
	Summary: "The Service does not offer the port that the hook names",
	Labels:  []string{Routing},

	Break: Inject(faults.WrongServicePort),

	Symptoms: []Symptom{{ID: symptom.ServicePortMissing, Text: `no service port ... found for service "{service}"`}},

	Cause: diagnose.ServicePortMismatch,
}
