package cause

import (
	"slices"

	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/podspec"
	"github.com/tenterhook/tenterhook/internal/prose"
)

var certSecretShared = &Cause{
	ID: "cert-secret-shared", Family: Certificate,
	Title:       "Two backends share one certificate Secret",
	Explanation: "Two products with the same default Secret name were installed in one namespace, and the certificate is valid for only one of their Services.",
	Tell:        "Both workloads mount the same Secret.",
	Repair:      "Gives the workload a Secret of its own: an existing one that verifies, or a new one. The sibling's is left alone.",
	Symptoms:    Weights{symptom.WrongName: 4},
	Clues:       []symptom.Clue{symptom.SiblingName},
	check: func(in *input) *Finding {
		if cert := in.ForeignCertificate(); cert != nil && in.sharedMount(in.Sibling(cert)) != "" {
			sibling := in.Sibling(cert)
			return found("%s serves the certificate of %s, and both mount Secret %s.", in.Subject(), sibling, in.sharedMount(sibling)).
				because("the certificate is %s", prose.ValidFor(cert)).
				repairedBy(remedy.ByHand("give %s a certificate Secret of its own", in.Subject()))
		}
		if !in.usesSiblingsSecret() || in.Working || in.copied() {
			return nil
		}
		s, sibling := in.Secret, in.Sibling(in.Secret.Chain[0])
		return found("%s takes its certificate from Secret %s, which is that of %s.", in.Subject(), s.Name, sibling).
			because("the certificate there is %s", prose.ValidFor(s.Chain[0])).
			given(in.ChainCertainty).repairedBy(in.remedy.Separate()).
			orEdit("give %s a Secret of its own, with a certificate for %s", in.Subject(), in.Host)
	},
}

// copied reports whether a borrowed certificate is only a copy: the sibling takes
// its own from another Secret.
func (in *input) copied() bool {
	s := in.Secret
	theirs := &in.Sibling(s.Chain[0]).Template
	if s.Mount == nil || podspec.UsesSecret(theirs, s.Name) {
		return false
	}
	return slices.ContainsFunc(theirs.Mounts, func(m snapshot.Mount) bool {
		secret := in.Namespace.Secret(m.Secret)
		return secret != nil && in.ForAnotherService(backend.CertificatesIn(secret))
	})
}
