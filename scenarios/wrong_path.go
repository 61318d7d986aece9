package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/fixtures/server"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// WrongPath is a configuration from another release of the server. Nothing in the
// cluster says what the right path is.
var WrongPath = Scenario{
	Name:    "wrong-path",
	Summary: "The hook names a path that the server does not have",
	Labels:  []string{Protocol},

	Break: Inject(faults.WrongPath),

	Symptoms: []Symptom{{ID: symptom.PathNotFound, Text: "failed to call webhook: the server could not find the requested resource"}},

	Cause:    diagnose.WrongPath,
	Mentions: []string{"/renamed"},
	Cure:     set(plan.SetPath, server.ValidatePath),
}
