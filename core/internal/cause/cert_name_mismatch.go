package cause

import (
	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/symptom"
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
