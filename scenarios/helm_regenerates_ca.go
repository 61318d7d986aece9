package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// HelmRegeneratesCA is a chart that calls genCA on every upgrade. The Secret and
// the caBundle agree with each other, the pod's template has not changed, and the
// server still holds the certificate that it started with.
var HelmRegeneratesCA = Scenario{
	Name:    "helm-regenerates-ca",
	Summary: "An upgrade generates a new CA under a pod that keeps its old certificate",
	Labels:  []string{Certificate},

	Break: Inject(faults.CARegenerated),

	Symptoms: []Symptom{unknownAuthority},

	Cause:    diagnose.CertNotReloaded,
	Mentions: []string{"{secret}"},
}
