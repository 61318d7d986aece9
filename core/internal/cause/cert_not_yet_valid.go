package cause

import (
	"slices"

	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/prose"
)

var certNotYetValid = &Cause{
	ID: "cert-not-yet-valid", Family: Certificate,
	Title:       "The certificate is not valid yet",
	Explanation: "The clock of whoever issued it ran ahead of the API server's.",
	Tell:        "The error's current time is before the certificate's start.",
	Repair:      reissueRepair + " Correct the clock too.",
	Symptoms:    Weights{symptom.OutsideValidity: 3},
	Clues:       []symptom.Clue{symptom.TooEarly},
	check: func(in *input) *Finding {
		if in.leaf() == nil {
			return in.byErrorAlone(in.OnlyErrorSays(symptom.OutsideValidity), "is not valid yet")
		}
		for _, cert := range in.pathToCA() {
			// Our own clock may be the one that is off.
			if in.Snapshot.Taken.Before(cert.NotBefore) && !in.CallPassed() || cert == in.leaf() && slices.Contains(in.CallError.Clues, symptom.TooEarly) {
				return in.replaceCertificate(found("The certificate of %s is not valid yet.", in.Subject()).
					because("%s is valid from %s", in.Origin, prose.Date(cert.NotBefore)))
			}
		}
		return nil
	},
}
