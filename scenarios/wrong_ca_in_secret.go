package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// WrongCAInSecret has a caBundle that matches the Secret, so copying one to the
// other changes nothing. The CA that signed the certificate is nowhere.
var WrongCAInSecret = Scenario{
	Name:    "wrong-ca-in-secret",
	Summary: "The CA in the Secret, and so in the caBundle, did not sign the certificate",
	Labels:  []string{Trust},

	Break: Inject(faults.WrongCAInSecret),

	Symptoms: []Symptom{unknownAuthority},

	Cause: diagnose.CABundleStale,
}
