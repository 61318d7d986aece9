package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/fixtures"
)

// ResponseIsHTML is a sign-in page in front of the webhook.
var ResponseIsHTML = Scenario{
	Name:    "response-is-html",
	Summary: "The server answers with a web page",
	Labels:  []string{Protocol},

	Fixture: fixtures.App{Hooks: fixtures.Mutating, Args: []string{"--bad-response=html"}},

	Symptoms: []Symptom{{ID: symptom.BadResponse, Text: "failed to call webhook: couldn't get version/kind; json parse error"}},

	Cause: diagnose.BadResponse,
	Cure:  removeArgs("take the sign-in page away"),
}
