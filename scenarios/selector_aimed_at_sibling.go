package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/fixtures"
)

// SelectorAimedAtSibling gives the very error of [SwappedWebhookImage], with
// every image right.
var SelectorAimedAtSibling = Scenario{
	Name:    "selector-aimed-at-sibling",
	Summary: "The Service was copied from a sibling's, selector and all",
	Labels:  []string{Impostor},

	Fixture: knativeServing("knative-serving-selector"),
	Prepare: func(s *Stage) error {
		s.Fixture.Service.Spec.Selector[fixtures.NameLabel] = "net-istio-webhook"
		return addNetIstio(s)
	},

	Symptoms: []Symptom{netIstioAnswers},

	Cause:    diagnose.SelectorMatchesForeignPods,
	Mentions: []string{"net-istio-webhook"},
}
