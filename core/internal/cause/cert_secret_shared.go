package cause

import (
	"slices"

	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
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
	check: func(q *input) *Finding {
		if cert := q.ForeignCertificate(); cert != nil && q.sharedMount(q.Sibling(cert)) != "" {
			sibling := q.Sibling(cert)
			return found("%s serves the certificate of %s, and both mount Secret %s.", q.Subject(), sibling, q.sharedMount(sibling)).
				because("the certificate is %s", prose.ValidFor(cert)).
				repairedBy(remedy.ByHand("give %s a certificate Secret of its own", q.Subject()))
		}
		if !q.borrowed() || q.Working || q.copied() {
			return nil
		}
		s, sibling := q.Secret, q.Sibling(q.Secret.Chain[0])
		return found("%s takes its certificate from Secret %s, which is that of %s.", q.Subject(), s.Name, sibling).
			because("the certificate there is %s", prose.ValidFor(s.Chain[0])).
			repairedBy(q.remedy.Separate())
	},
}

// copied reports whether a borrowed certificate is only a copy: the sibling takes
// its own from another Secret.
func (q *input) copied() bool {
	s := q.Secret
	theirs := &q.Sibling(s.Chain[0]).Template
	if s.Mount == nil || theirs.Uses(s.Name) {
		return false
	}
	return slices.ContainsFunc(theirs.Mounts, func(m snapshot.Mount) bool {
		secret := q.Namespace.Secret(m.Secret)
		return secret != nil && q.ForAnotherService(secret.Certificates())
	})
}
