package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/fixtures"
)

// SelectorTooBroad fails only on the connections that land on the other pod.
var SelectorTooBroad = Scenario{
	Name:    "selector-too-broad",
	Summary: "The Service selects every pod of the product, so some calls reach the wrong one",
	Labels:  []string{Impostor},
	Needs:   []Feature{NetworkFaults},

	Prepare: func(s *Stage) error {
		delete(s.Fixture.Service.Spec.Selector, fixtures.NameLabel)
		_, err := s.Neighbour(fixtures.App{Name: "dashboard"})
		return err
	},

	Request:  createOnNewConnection,
	Symptoms: []Symptom{{ID: symptom.WrongName, Text: "x509: certificate is valid for dashboard, ..., not {host}"}},

	Cause:    diagnose.SelectorMatchesForeignPods,
	Mentions: []string{"dashboard"},
}
