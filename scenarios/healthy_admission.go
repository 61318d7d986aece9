package scenarios

import "github.com/tenterhook/tenterhook/fixtures"

// HealthyAdmission is the control for admission webhooks.
var HealthyAdmission = Scenario{
	Name:    "healthy-admission",
	Summary: "A validating and a mutating webhook that work",
	Labels:  []string{Reported, Control},
	Fixture: fixtures.App{Hooks: fixtures.Validating | fixtures.Mutating},
}
