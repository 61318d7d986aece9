package scenarios

import (
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/fixtures"
)

// TargetPortIsMetricsPort reads like a certificate for the wrong name, and no new
// certificate would help.
var TargetPortIsMetricsPort = Scenario{
	Name:    "target-port-is-metrics-port",
	Summary: "The Service's targetPort is the pod's metrics port",
	Labels:  []string{Routing},

	Fixture: fixtures.App{Layout: fixtures.Layout{Port: 9443, MetricsPort: 8443}},
	Prepare: func(s *Stage) error {
		s.Fixture.Service.Spec.Ports[0].TargetPort = intstr.FromInt32(s.Fixture.App.MetricsPort)
		return nil
	},

	Symptoms: []Symptom{{ID: symptom.WrongName, Text: "x509: certificate is valid for localhost, not {host}"}},

	Cause: diagnose.TargetPortMismatch,
}
