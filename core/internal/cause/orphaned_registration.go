package cause

import (
	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/prose"
)

var orphanedRegistration = &Cause{
	ID: "orphaned-registration", Family: Routing,
	Title:       "The hook outlived its backend",
	Explanation: "The product was uninstalled, or never fully installed, and its cluster-wide registration was left behind.",
	Tell:        "Nothing of the product is left: no Service of that name in any namespace, or no workload behind it.",
	Repair:      "Reinstall the product, or remove the registration with --allow delete-registration. A CRD is never deleted: --allow disable-conversion saves its objects and turns conversion off, where the schemas agree.",
	Symptoms:    Weights{symptom.ServiceNotFound: 8, symptom.NoEndpoints: 3, symptom.ConnectionRefused: 3, symptom.DiscoveryFailed: 8},
	Clues:       []symptom.Clue{symptom.Uninstalled},
	check: func(q *input) *Finding {
		if !q.SelectsNothing() || !q.Snapshot.Searched || !q.Service.Absent && len(q.Candidates()) > 0 {
			return nil
		}
		f := found("The hook calls Service %s, and nothing in the cluster stands behind it.", q.Name).
			because("%s", q.vacancy()).
			because("no other Service of that name or release verifies against the caBundle")
		// A workload that holds the certificate is a backend that lost only its Service.
		if home := q.Intended(); home != nil {
			f.Summary = "The hook calls Service " + q.Name + ", which is gone."
			return f.because("%s still holds a certificate for %s", home, q.Host).
				repairedBy(q.remedy.Withdraw("create Service " + q.Name + " again, for the pods of " + home.String()))
		}
		return f.repairedBy(q.remedy.Withdraw("reinstall the product that served it"))
	},
	inFiles: manifestCheck.serviceAbsent,
}

func (q manifestCheck) serviceAbsent() *Finding {
	if q.Service == nil || !q.Service.Absent || q.serviceElsewhere() != nil {
		return nil
	}
	f := found("The hook calls Service %s, which is not in the release.", q.Name).because("%s", q.vacancy())
	switch servers := q.releaseIndex.servers[q.Ref.Namespace]; {
	case q.makesOwnService():
		f.because("a workload of the release has the right to create it").warningIf(true)
	case q.ownsCRD():
		f.because("the release has the CRD's controller, so no other will bring the converter")
	// A namespace where other hooks find their Service may be shared with a parent.
	case len(servers) > 0 && !q.releaseIndex.calledIn[q.Ref.Namespace]:
		f.because("the release has %s in that namespace", prose.List(servers))
	default:
		f.because("another release may bring it").warningIf(true)
	}
	return f.repairedBy(remedy.ByHand("switch the webhook and its Service on in the release, or take the hook out of %s", briefly(q.Hooks)))
}
