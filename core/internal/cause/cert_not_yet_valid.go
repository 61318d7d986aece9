package cause

import (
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
	check: func(q *input) *Finding {
		if q.leaf() == nil {
			return q.hearsay(q.OnlyErrorSays(symptom.OutsideValidity), "is not valid yet")
		}
		for _, cert := range q.lineage() {
			// Our own clock may be the one that is off.
			if q.Snapshot.Taken.Before(cert.NotBefore) && !q.CallPassed() || cert == q.leaf() && q.CallError.Has(symptom.TooEarly) {
				return q.unfit(found("The certificate of %s is not valid yet.", q.Subject()).
					because("%s is valid from %s", q.Origin, prose.Date(cert.NotBefore)))
			}
		}
		return nil
	},
	inFilesAdvice: replaceCertificate,
}
