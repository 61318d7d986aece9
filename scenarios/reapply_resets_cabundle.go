package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// ReapplyResetsCABundle is a caBundle that a one-off Job filled in, and that the
// manifests have as empty. The API server falls back on the system's roots.
var ReapplyResetsCABundle = Scenario{
	Name:    "reapply-resets-cabundle",
	Summary: "Applying the manifests again empties the caBundle",
	Labels:  []string{Trust},

	Fixture: fixtures.App{Hooks: fixtures.Validating | fixtures.Mutating},
	Break:   Inject(faults.CABundleReset),

	Symptoms: []Symptom{unknownAuthority},

	Cause: diagnose.CABundleMissing,
}
