package scenarios

import "github.com/tenterhook/tenterhook/fixtures"

// HealthyConversion is the control for conversion webhooks.
var HealthyConversion = Scenario{
	Name:    "healthy-conversion",
	Summary: "A conversion webhook that works",
	Labels:  []string{Reported, Control, Conversion},
	Fixture: fixtures.App{Hooks: fixtures.Conversion},
}
