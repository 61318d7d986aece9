package cause

import (
	"slices"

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
	check: func(in *input) *Finding {
		leaf := in.leaf()
		if leaf == nil {
			return in.byErrorAlone(in.OnlyErrorSays(symptom.OutsideValidity) && !slices.Contains(in.CallError.Clues, symptom.TooEarly), "has expired")
		}
		if !in.Snapshot.Taken.After(leaf.NotAfter) {
			return nil
		}
		return in.replaceCertificate(found("The certificate of %s has expired.", in.Subject()).because("%s expired on %s", in.Origin, prose.Date(leaf.NotAfter)))
	},
}
