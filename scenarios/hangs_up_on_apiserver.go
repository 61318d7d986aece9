package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/fixtures"
)

// HangsUpOnAPIServer passes every test but the real one, because a filter in
// front of the server picks on the API server's User-Agent. The honest diagnosis
// is the evidence, and no cause.
var HangsUpOnAPIServer = Scenario{
	Name:    "hangs-up-on-apiserver",
	Summary: "The server answers everyone but the API server",
	Labels:  []string{Other},

	Fixture: fixtures.App{Args: []string{"--hang-up-on=kube-apiserver-admission"}},

	Symptoms: []Symptom{{ID: symptom.ConnectionClosed, Text: `{host}...": EOF`}},

	Cause:    diagnose.Unexplained,
	Mentions: []string{"EOF"},
	Cure:     removeArgs("remove the filter"),
}
