package cause

import (
	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/prose"
)

var replicasDisagree = &Cause{
	ID: "replicas-disagree", Family: Certificate,
	Title:       "Some replicas serve a certificate that does not verify",
	Explanation: "The replicas loaded their certificate at different times, or each made its own. Calls fail in proportion, and a kept-alive connection to a good one can hide it.",
	Tell:        "The error comes and goes, and kubectl port-forward shows different certificates on different pods.",
	Repair:      "Restarts the pods if the Secret's certificate verifies, and else repairs that first.",
	Symptoms:    Weights{symptom.UnknownAuthority: 3, symptom.OutsideValidity: 2, symptom.PeerRejectedCert: 2},
	Clues:       []symptom.Clue{symptom.SameIssuerName, symptom.Intermittent},
	check: func(in *input) *Finding {
		bad := lists.Filter(in.Answers, func(a backend.Answer) bool { return !in.Accepts(a) })
		if len(bad) == 0 || len(bad) == len(in.Answers) {
			return nil
		}
		f := found("%d of the %d replicas of %s would fail the API server's handshake.", len(bad), len(in.Answers), in.Subject())
		for _, a := range lists.First(bad, 3) {
			if len(a.Chain) > 0 {
				f.because("%s presents a certificate that does not verify, issued by %s on %s", a.Who(), prose.Issuer(a.Chain[0]), prose.Date(a.Chain[0].NotBefore))
			} else {
				f.because("%s", describe(a))
			}
		}
		f.because("%s presents one that does", lists.Filter(in.Answers, in.Accepts)[0].Who())
		switch s := in.Secret; {
		case s == nil || s.Chain == nil:
			return f.repairedBy(remedy.ByHand("make the replicas share one certificate, then restart %s", bad[0].Who()))
		case in.Verifies(s.Chain):
			return f.repairedBy(in.remedy.Restart())
		}
		// A restart would spread the Secret's certificate to the good replicas.
		return f.because("the certificate in Secret %s does not verify either", in.Secret.Name).repairedBy(in.remedy.RestoreTrust())
	},
}
