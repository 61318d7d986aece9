package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/fixtures"
)

// ResponseWithoutUID is a server written for admission/v1beta1, which did not
// have to echo the request's uid.
var ResponseWithoutUID = Scenario{
	Name:    "response-without-uid",
	Summary: "The server's answer leaves out the request's uid",
	Labels:  []string{Protocol},

	Fixture: fixtures.App{Args: []string{"--bad-response=wrong-uid"}},

	Symptoms: []Symptom{{ID: symptom.BadResponse, Text: `received invalid webhook response: expected response.uid="...", got ""`}},

	Cause:    diagnose.BadResponse,
	Mentions: []string{"uid"},
	Cure:     removeArgs("deploy a server that echoes the uid"),
}
