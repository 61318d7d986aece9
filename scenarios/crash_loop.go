package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/fixtures"
)

// CrashLoop is a chart that is newer than its image. The reason is only in the
// log of a container that has exited.
var CrashLoop = Scenario{
	Name:    "crash-loop",
	Summary: "The server exits on a flag that it does not know",
	Labels:  []string{Backend},

	Fixture: fixtures.App{Args: []string{"--feature-gates=Everything=true"}},
	Stuck:   true,

	Symptoms: []Symptom{connectionRefused, {In: CrashLog, Text: "flag provided but not defined: -feature-gates"}},

	Cause:    diagnose.BackendDown,
	Mentions: []string{"flag provided but not defined"},
	Cure:     removeArgs("remove the flag"),
}
