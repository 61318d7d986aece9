package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// URLHookStaleCABundle names no Service, so only the address in its URL leads to
// the backend.
var URLHookStaleCABundle = Scenario{
	Name:    "url-hook-stale-cabundle",
	Summary: "A hook called by URL keeps the old CA after a rotation",
	Labels:  []string{Trust, URL},

	Fixture: fixtures.App{Hooks: fixtures.Validating | fixtures.ByURL},
	Break:   Inject(faults.CARotated),

	Symptoms: []Symptom{unknownAuthority},

	Cause: diagnose.CABundleStale,
}
