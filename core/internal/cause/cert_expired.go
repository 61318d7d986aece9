package cause

import (
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/prose"
)

var certExpired = &Cause{
	ID: "cert-expired", Family: Certificate,
	Title:       "The certificate has expired",
	Explanation: "It was made once, at install time, and nothing renews it.",
	Tell:        "openssl x509 -enddate on the Secret's certificate gives a date in the past.",
	Repair:      reissueRepair,
	Symptoms:    Weights{symptom.OutsideValidity: 9, symptom.PeerRejectedCert: 5},
	Clues:       []symptom.Clue{symptom.TooLate},
	check: func(q *input) *Finding {
		leaf := q.leaf()
		if leaf == nil {
			return q.hearsay(q.OnlyErrorSays(symptom.OutsideValidity) && !q.CallError.Has(symptom.TooEarly), "has expired")
		}
		if !q.Snapshot.Taken.After(leaf.NotAfter) {
			return nil
		}
		return q.unfit(found("The certificate of %s has expired.", q.Subject()).because("%s expired on %s", q.Origin, prose.Date(leaf.NotAfter)))
	},
	inFilesAdvice: replaceCertificate,
}
