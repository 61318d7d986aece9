package cause

import (
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/prose"
)

var caExpired = &Cause{
	ID: "ca-expired", Family: Trust,
	Title:       "The CA has expired",
	Explanation: "The serving certificate is renewed and valid, but the CA that signs it was made once and has run out.",
	Tell:        "The date in the error is that of the certificate in the caBundle, not of the one in the Secret.",
	Repair:      trustRepair,
	Symptoms:    Weights{symptom.OutsideValidity: 5},
	Clues:       []symptom.Clue{symptom.TooLate},
	check: func(in *input) *Finding {
		if in.leaf() == nil {
			return nil
		}
		for _, ca := range in.pathToCA()[1:] {
			if in.Snapshot.Taken.After(ca.NotAfter) {
				return in.completeTrustFinding(found("The CA of %s has expired, though its certificate has not.", in.Subject()).
					because("CA %s expired on %s", prose.Subject(ca), prose.Date(ca.NotAfter)), nil).
					given(in.ChainCertainty).orEdit("ship a new CA and a new certificate for %s", in.Host)
			}
		}
		return nil
	},
}
