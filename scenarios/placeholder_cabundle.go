package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// PlaceholderCABundle is the Cg== of old scaffolding, which nothing replaced.
var PlaceholderCABundle = Scenario{
	Name:    "placeholder-cabundle",
	Summary: "The caBundle is a placeholder that holds no certificate",
	Labels:  []string{Trust},

	Break: Inject(faults.CABundleGarbled),

	Symptoms: []Symptom{{ID: symptom.UnparsableBundle, Text: "unable to load root certificates: unable to parse bytes as PEM block"}},

	Cause: diagnose.CABundleInvalid,
}
