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
	check: func(in *input) *Finding {
		s := in.Secret
		if s == nil || s.Chain == nil || !in.Verifies(s.Chain) || slices.ContainsFunc(in.Answers, in.Accepts) {
			return nil
		}
		f := found("%s has not loaded the good certificate that is now in Secret %s.", in.Subject(), s.Name)
		pod, event := in.Event(symptom.UnreadablePEM)
		switch {
		case in.Served != nil && !in.Verifies(in.Served):
			f.because("%s presents another, %s, issued on %s", in.Answers[0].Who(), prose.ValidFor(in.Served[0]), prose.Date(in.Served[0].NotBefore))
		case event != nil && in.NoEndpoints() && in.startingPod() == nil:
			f.because("pod %s is backing off after: %s", pod.Name, event.Text)
		case in.OnlyErrorSays(symptom.UnknownAuthority, symptom.OutsideValidity) && s.Mount != nil:
		default:
			return nil
		}
		return f.because("the certificate in the Secret verifies against the caBundle").repairedBy(in.remedy.Restart())
	},
}
