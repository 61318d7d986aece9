package cause

import (
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/prose"
)

var certNoSAN = &Cause{
	ID: "cert-no-san", Family: Certificate,
	Title:       "The certificate has a Common Name and no SAN",
	Explanation: "Old openssl recipes put the Service's name in the subject alone. The API server has ignored it there since Kubernetes 1.19.",
	Tell:        "openssl x509 -text shows no Subject Alternative Name.",
	Repair:      reissueRepair,
	Symptoms:    Weights{symptom.CommonNameOnly: 9, symptom.WrongName: 3, symptom.PeerRejectedCert: 7},
	Clues:       []symptom.Clue{symptom.NoNames},
	check: func(in *input) *Finding {
		leaf := in.leaf()
		if leaf == nil {
			return in.byErrorAlone(in.OnlyErrorSays(symptom.CommonNameOnly), "has no Subject Alternative Name")
		}
		if len(snapshot.Names(leaf)) > 0 {
			return nil
		}
		f := found("The certificate of %s has no Subject Alternative Name, and the API server ignores its Common Name.", in.Subject())
		if backend.Unissued(in.Chain) {
			return in.replaceCertificate(f.because("%s has no dnsNames", in.Secret.Owner))
		}
		return in.replaceCertificate(f.because("%s has only the subject %s", in.Origin, prose.Subject(leaf)))
	},
}
