package scenarios_test

import (
	"fmt"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/scenarios"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// A scenario of your own goes wherever one from the catalogue does.
func ExampleScenario() {
	lostCA := scenarios.Scenario{
		Name:     "converter-loses-its-ca",
		Summary:  "Applying the CRDs again empties their caBundle",
		Fixture:  fixtures.App{Hooks: fixtures.Conversion, Kinds: []string{"Database"}},
		Break:    scenarios.Inject(faults.CABundleReset),
		Symptoms: []scenarios.Symptom{{Text: "Kind=Database failed: ...{host}...unknown authority"}},
		Cause:    diagnose.CABundleMissing,
	}
	fmt.Println(lostCA.Causes())
	// Output: [cabundle-missing]
}
