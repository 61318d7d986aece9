package cause

import (
	"slices"

	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/prose"
)

var chainIncomplete = &Cause{
	ID: "chain-incomplete", Family: Certificate,
	Title:       "The backend does not serve its intermediate",
	Explanation: "The caBundle has the root, and an intermediate CA signed the certificate, but the Secret's certificate file holds the leaf alone.",
	Tell:        "The leaf's issuer is not the caBundle's subject, and another certificate in the namespace links the two.",
	Repair:      "Appends the intermediate to the certificate in the Secret, and restarts the pods. Where the Secret is shared or owned, adds it to the caBundle instead.",
	Symptoms:    Weights{symptom.UnknownAuthority: 3},
	check: func(in *input) *Finding {
		if in.leaf() == nil || len(in.Distrusting) == 0 {
			return nil
		}
		roots := in.Distrusting[0].CABundle.Certs
		path := backend.SignaturePath(in.leaf(), slices.Concat(in.Chain[1:], in.SecretCertificates()), roots)
		if len(path) < 3 || backend.Verify(path[:len(path)-1], roots, in.Snapshot.Taken) != nil {
			return nil
		}
		f := in.warnIfLatent(found("%s serves its certificate without the intermediate CA that links it to the caBundle.", in.Subject()).
			because("%s was issued by %s", in.Origin, prose.Subject(path[1])).
			because("that CA is in a Secret of the namespace, and the caBundle verifies it").
			breaking(in.Distrusting))
		return f.given(in.ChainCertainty).repairedBy(in.remedy.CompleteChain(path)).
			orEdit("append the intermediate CA to the certificate for %s in its Secret", in.Host)
	},
}
