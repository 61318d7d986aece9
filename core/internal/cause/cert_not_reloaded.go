package cause

import (
	"slices"

	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/prose"
)

var certNotReloaded = &Cause{
	ID: "cert-not-reloaded", Family: Certificate,
	Title:       "The pods still serve an earlier certificate",
	Explanation: "The Secret and the caBundle were renewed, often by a Helm upgrade that generates a new CA, but the program loads its certificate once and nothing restarted it.",
	Tell:        "The certificate that kubectl port-forward shows differs from the one in the Secret, and the pods are older than the upgrade.",
	Repair:      "Restarts the pods.",
	Symptoms:    Weights{symptom.UnknownAuthority: 8, symptom.OutsideValidity: 6, symptom.PeerRejectedCert: 5},
	Clues:       []symptom.Clue{symptom.SameIssuerName, symptom.Upgraded, symptom.TooLate},
	check: func(q *input) *Finding {
		s := q.Secret
		if s == nil || s.Chain == nil || !q.Verifies(s.Chain) || slices.ContainsFunc(q.Answers, q.Accepts) {
			return nil
		}
		f := found("%s has not loaded the good certificate that is now in Secret %s.", q.Subject(), s.Name)
		pod, notice := q.Notice(symptom.UnreadablePEM)
		switch {
		case q.Served != nil && !q.Verifies(q.Served):
			f.because("%s presents another, %s, issued on %s", q.Answers[0].Who(), prose.ValidFor(q.Served[0]), prose.Date(q.Served[0].NotBefore))
		case notice != nil && q.NoEndpoints() && q.startingPod() == nil:
			f.because("pod %s is backing off after: %s", pod.Name, notice.Text)
		case q.OnlyErrorSays(symptom.UnknownAuthority, symptom.OutsideValidity) && s.Mount != nil:
		default:
			return nil
		}
		return f.because("the certificate in the Secret verifies against the caBundle").repairedBy(q.remedy.Restart())
	},
}
