package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/fixtures"
)

// ConverterRefuses is an operator that is older than its CRDs.
var ConverterRefuses = Scenario{
	Name:    "converter-refuses",
	Summary: "The converter is reached, and answers that it cannot convert",
	Labels:  []string{Versions, Conversion},

	Fixture: fixtures.App{Hooks: fixtures.Conversion, Args: []string{"--reject-conversion"}},

	Symptoms: []Symptom{{
		ID:   symptom.ConversionFailed,
		Text: "conversion webhook for {group}/v1beta1, Kind=Widget failed: no conversion is registered for these versions",
	}},

	Cause: diagnose.ConversionRejected,
	// A converter's words may quote a stored object, so the finding only says how to see them.
	Mentions: []string{"kubectl get widgets.v1beta2.{group}"},
	Cure:     removeArgs("deploy an operator that knows both versions"),
}
