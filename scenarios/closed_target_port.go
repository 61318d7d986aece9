package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// ClosedTargetPort has ready pods and ready endpoints.
var ClosedTargetPort = Scenario{
	Name:    "closed-target-port",
	Summary: "The Service's targetPort is one that nothing listens on",
	Labels:  []string{Routing},

	Break: Inject(faults.WrongTargetPort),

	Symptoms: []Symptom{connectionRefused},

	Cause: diagnose.TargetPortMismatch,
}
