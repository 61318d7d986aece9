package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/fixtures"
)

// TLSTurnedOff is a server set up to run behind a proxy that ends TLS for it.
// Only its owner knows which flag does that. Compare [TargetPortIsHealthPort].
var TLSTurnedOff = Scenario{
	Name:    "tls-turned-off",
	Summary: "The server is configured for plain HTTP",
	Labels:  []string{Protocol},

	Fixture: fixtures.App{Args: []string{"--plain-http"}},

	Symptoms: []Symptom{httpResponse},

	Cause: diagnose.PlainHTTP,
	Cure:  removeArgs("turn TLS on"),
}
