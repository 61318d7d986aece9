package scenarios

import (
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenterhook/tenterhook/core/diagnose"
)

// TargetPortIsHealthPort gives the very error of [TLSTurnedOff], while the pod
// serves TLS perfectly well.
var TargetPortIsHealthPort = Scenario{
	Name:    "target-port-is-health-port",
	Summary: "The Service's targetPort is the pod's health port",
	Labels:  []string{Routing},

	Prepare: func(s *Stage) error {
		s.Fixture.Service.Spec.Ports[0].TargetPort = intstr.FromInt32(s.Fixture.App.HealthPort)
		return nil
	},

	Symptoms: []Symptom{httpResponse},

	Cause: diagnose.TargetPortMismatch,
}
