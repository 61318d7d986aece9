package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// SecretDeleted shows nothing until the pod is replaced, which may be weeks later.
var SecretDeleted = Scenario{
	Name:    "secret-deleted",
	Summary: "The certificate's Secret is deleted, and later the pod is replaced",
	Labels:  []string{Certificate},

	Break: Inject(faults.SecretDeleted),
	Stuck: true,

	Symptoms: []Symptom{secretNotMounted, connectionRefused},

	Cause:    diagnose.CertSecretMissing,
	Mentions: []string{"{secret}"},
}
