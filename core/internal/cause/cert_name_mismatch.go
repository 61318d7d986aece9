package cause

import (
	"slices"

	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/prose"
)

var certNameMismatch = &Cause{
	ID: "cert-name-mismatch", Family: Certificate,
	Title:       "The certificate is for another name",
	Explanation: "The API server verifies SERVICE.NAMESPACE.svc. The certificate was made for another namespace or release, or for the .cluster.local form alone.",
	Tell:        "The right pods answer with the certificate from their own Secret, and its names lack SERVICE.NAMESPACE.svc.",
	Repair:      reissueRepair,
	Symptoms:    Weights{symptom.WrongName: 9, symptom.PeerRejectedCert: 8},
	Clues:       []symptom.Clue{symptom.OtherNamespace, symptom.OwnName},
	check:       checkCertNames,
}

func checkCertNames(in *input) *Finding {
	leaf := in.leaf()
	if leaf == nil && in.Snapshot.InFiles {
		return in.issuedForAbsentService()
	}
	if leaf == nil {
		return in.byErrorAlone(in.OnlyErrorSays(symptom.WrongName), "is for another name")
	}
	if in.ForHost(leaf) {
		return nil
	}
	f := in.replaceCertificate(found("The certificate of %s is not valid for %s.", in.Subject(), in.Host).because("%s is %s", in.Origin, prose.ValidFor(leaf)))
	// Replacing a certificate that is in use elsewhere would only move the fault.
	if s := in.Secret; s != nil && s.Mount == nil && in.Sibling(leaf) != nil {
		f.because("it is that of %s", in.Sibling(leaf)).
			repairedBy(remedy.ByHand("find out why %s reads Secret %s: check its image and its settings", in.Subject(), s.Name))
	}
	return f
}

// issuedForAbsentService goes by the flags of a workload that will make the certificate.
func (in *input) issuedForAbsentService() *Finding {
	exists := func(name string) bool { return in.Snapshot.Namespace(in.Namespace.Name).Service(name) != nil }
	for _, w := range in.Namespace.Workloads {
		if len(w.Services) > 0 && !slices.ContainsFunc(w.Services, exists) && in.Verified() && !in.Delegates() &&
			(w == in.Job() || in.Registers(w, in.Hooks[0]) == backend.Proven) {
			return found("%s may make a certificate that is not valid for %s.", w, in.Host).at(w.Source).given(backend.Likely).
				because("its arguments name Service %s, which is not in the release", prose.List(w.Services)).
				orEdit("name Service %s in the arguments of %s", in.Ref.Name, w)
		}
	}
	return nil
}
