package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// KeyDoesNotMatch is a Secret put together from two runs of a script.
var KeyDoesNotMatch = Scenario{
	Name:    "key-does-not-match",
	Summary: "The key in the Secret is not the certificate's",
	Labels:  []string{Certificate},

	Break: Inject(faults.KeyMismatched),
	Stuck: true,

	Symptoms: []Symptom{{ID: symptom.UnreadablePEM, In: CrashLog, Text: "tls: private key does not match public key"}, connectionRefused},

	Cause:    diagnose.CertSecretInvalid,
	Mentions: []string{"{secret}"},
}
