package cause

import (
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/prose"
)

var orphanedRegistration = &Cause{
	ID: "orphaned-registration", Family: Routing, Traits: Absence,
	Title:       "The hook outlived its backend",
	Explanation: "The product was uninstalled, or never fully installed, and its cluster-wide registration was left behind.",
	Tell:        "Nothing of the product is left: no Service of that name in any namespace, or no workload behind it.",
	Repair:      "Reinstall the product, or remove the registration with --allow delete-registration. A CRD is never deleted: --allow disable-conversion saves its objects and turns conversion off, where the schemas agree.",
	Symptoms:    Weights{symptom.ServiceNotFound: 8, symptom.NoEndpoints: 3, symptom.ConnectionRefused: 3, symptom.DiscoveryFailed: 8},
	Clues:       []symptom.Clue{symptom.Uninstalled},
	check: func(in *input) *Finding {
		if !in.SelectsNothing() || !in.Snapshot.Searched || !in.Service.Absent && (len(in.Candidates()) > 0 || in.Misplaced() != nil) {
			return nil
		}
		if in.Snapshot.InFiles {
			return in.missingFromRelease()
		}
		f := found("The hook calls Service %s, and nothing in the cluster stands behind it.", in.Name).
			because("%s", in.whyUnserved()).
			because("no other Service of that name or release verifies against the caBundle")
		// A workload that holds the certificate is a backend that lost only its Service.
		if intended := in.Intended(); intended != nil {
			f.Summary = "The hook calls Service " + in.Name + ", which is gone."
			return f.because("%s still holds a certificate for %s", intended, in.Host).
				repairedBy(in.remedy.Withdraw("create Service " + in.Name + " again, for the pods of " + intended.String()))
		}
		return f.repairedBy(in.remedy.Withdraw("reinstall the product that served it"))
	},
}

// missingFromRelease is the finding for manifests, whose backend may yet come from elsewhere.
func (in *input) missingFromRelease() *Finding {
	f := found("The hook calls Service %s, and nothing in the release stands behind it.", in.Name).because("%s", in.whyUnserved())
	servers := lists.Filter(in.Namespace.Workloads, func(w *snapshot.Workload) bool { return w.Kind != "Job" })
	switch absent := in.Service.Absent; {
	case absent && in.MakesOwnService(), !absent && in.AnyoneMay(backend.Creating, backend.Deployments, ""):
		f.because("a workload of the release has the right to create it").given(backend.Likely)
	case absent && in.HasController():
		f.because("the release has the CRD's controller, so no other will bring the converter")
	// A namespace where other hooks find their Service may be shared with a parent.
	case len(servers) > 0 && (!absent || len(in.ServicesIn(in.Ref.Namespace, true)) == 0):
		f.because("the release has %s in that namespace", prose.List(servers))
	default:
		f.because("another release may bring it").given(backend.Likely)
	}
	return f.at(in.Service.Source).orEdit("switch the webhook and its Service on in the release, or take the hook out of %s", prose.Registrations(in.Hooks))
}
