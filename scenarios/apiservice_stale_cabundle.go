package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// APIServiceStaleCABundle is reported as Available by API servers whose health
// check does not verify the certificate.
var APIServiceStaleCABundle = Scenario{
	Name:    "apiservice-stale-cabundle",
	Summary: "An aggregated API's CA is rotated, and its APIService keeps the old one",
	Labels:  []string{Trust, Aggregated},
	Needs:   []Feature{Disposable},

	Fixture: fixtures.App{Hooks: fixtures.Aggregated},
	Break:   Inject(faults.CARotated),

	Symptoms: []Symptom{{
		ID:   symptom.UnknownAuthority,
		Text: "error trying to reach service: ...x509: certificate signed by unknown authority",
	}},

	Cause: diagnose.CABundleStale,
}
