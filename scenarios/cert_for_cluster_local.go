package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// CertForClusterLocal looks right to anyone who tests it with curl from a pod.
var CertForClusterLocal = Scenario{
	Name:    "cert-for-cluster-local",
	Summary: "The certificate has the Service's full DNS name, which is not the one verified",
	Labels:  []string{Certificate},

	Break: Inject(faults.CertForWrongName),

	Symptoms: []Symptom{{ID: symptom.WrongName, Text: "x509: certificate is valid for {host}.cluster.local, not {host}"}},

	Cause:    diagnose.CertNameMismatch,
	Mentions: []string{"{host}.cluster.local"},
}
