package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// APIServiceStaleCABundle gives an error that says nothing of certificates. Up to
// Kubernetes 1.35 the APIService is even reported as Available.
var APIServiceStaleCABundle = Scenario{
	Name:    "apiservice-stale-cabundle",
	Summary: "An aggregated API's CA is rotated, and its APIService keeps the old one",
	Labels:  []string{Trust, Aggregated},
	Needs:   []Feature{Disposable},

	Fixture: fixtures.App{Hooks: fixtures.Aggregated},
	Break:   Inject(faults.CARotated),

	Symptoms: []Symptom{{ID: symptom.DiscoveryFailed, Text: "the server is currently unable to handle the request"}, badCertificateLogged},

	Cause: diagnose.CABundleStale,
}
