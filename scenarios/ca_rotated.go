package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// CARotated has a converter, so the stored objects cannot be read meanwhile.
var CARotated = Scenario{
	Name:    "ca-rotated",
	Summary: "The CA is rotated, and the CRD keeps the old one",
	Labels:  []string{Trust, Conversion},

	Fixture: fixtures.App{Hooks: fixtures.Conversion},
	Break:   Inject(faults.CARotated),

	Symptoms: []Symptom{unknownAuthority},

	Cause: diagnose.CABundleStale,
}
