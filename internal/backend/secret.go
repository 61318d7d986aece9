package backend

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/podspec"
)

// ServingSecret is the Secret from which a backend takes its certificate.
type ServingSecret struct {
	*snapshot.Secret
	// Mount is nil when the program reads the Secret through the API.
	Mount *snapshot.Mount
	// Certainty is Proven when more than a likely name speaks for this Secret.
	Certainty Certainty

	CertKey, KeyKey string
	// Chain is what a pod would load. It is nil when Flaw says why not.
	Chain snapshot.Certificates
	Flaw  string
	// Split says that the private key comes from elsewhere.
	Split bool
}

// Holds reports whether the Secret has the leaf of a chain, under any key.
func (s *ServingSecret) Holds(chain snapshot.Certificates) bool {
	return len(chain) > 0 && slices.ContainsFunc(CertificatesIn(s.Secret), chain[0].Equal)
}

func (s *ServingSecret) holdsUnder(key string, chain snapshot.Certificates) bool {
	entry := s.Entry(key)
	return len(chain) > 0 && entry != nil && len(entry.Certs) > 0 && entry.Certs[0].Equal(chain[0])
}

// The evidence that a Secret is the serving Secret, weakest first.
const (
	byNothing = iota
	byUnmountedName
	byUnmountedPromise
	byLikelyName
	byUnmountedCert
	byPurpose
	byComplaint
	byProvider
	byUnmountedContent
	byName
	byContent
)

// findSecret matches by content where it can, and by the pod's spec where the
// Secret has none.
func (f *Facts) findSecret() *ServingSecret {
	spec := f.Spec()
	if spec == nil {
		return nil
	}
	var best *ServingSecret
	var bestScore [4]int
	for _, secret := range f.Namespace.Secrets {
		mount := podspec.MountOf(spec, secret.Name)
		if mount == nil && secret.Absent && f.Snapshot.InFiles {
			continue
		}
		candidate := f.OpenSecret(secret, mount)
		score := [4]int{f.evidenceFor(candidate, spec)}
		if candidate.Mount != nil {
			score[1] = int(candidate.Mount.Purpose)
		}
		if candidate.Chain == nil {
			score[2] = 1
		}
		// A pod that serves several Services may have a Secret named after each.
		if strings.HasPrefix(secret.Name, f.Ref.Name) {
			score[3] = 1
		}
		if score[0] > byNothing && slices.Compare(score[:], bestScore[:]) > 0 {
			best, bestScore = candidate, score
			if best.Certainty = Likely; score[0] > byLikelyName || len(spec.Mounts) == 1 && best.Mount != nil {
				best.Certainty = Proven
			}
		}
	}
	return best
}

func (f *Facts) evidenceFor(s *ServingSecret, spec *snapshot.PodSpec) int {
	forUs := lists.Find(s.Entries, func(e snapshot.Entry) bool { return len(e.Certs) > 0 && f.ForHost(e.Certs[0]) }) != nil
	_, complaint := f.Event(symptom.SecretNotFound)
	if s.Mount != nil {
		switch {
		case s.Holds(f.Served):
			return byContent
		case forUs:
			return byName
		case f.lendsKey(s):
			return byNothing
		case s.Name == f.OpenShiftSecret():
			return byProvider
		case s.Mount.Purpose >= snapshot.ForServing:
			return byPurpose
		case s.Mount.Purpose == snapshot.ForTLS && !f.hasOtherUse(s):
			return byLikelyName
		}
		return byNothing
	}
	switch {
	case s.Holds(f.Served):
		return byUnmountedContent
	case s.Absent && complaint != nil && complaint.Secret == s.Name && !f.Working:
		return byComplaint
	case forUs && s.Expected:
		return byUnmountedPromise
	case forUs && (f.Served == nil || !f.Working):
		// Beside a certificate that works, this may be a leftover or a neighbour's wildcard.
		return byUnmountedCert
	case f.Served == nil && s.Chain == nil && !s.Absent && f.namedForUs(s.Name, spec) && len(CertificatesIn(s.Secret)) == 0 && !f.hasOtherUse(s):
		return byUnmountedName
	}
	return byNothing
}

// hasOtherUse reports whether a Secret that only its name speaks for is evidently
// not where the served certificate comes from, and so must not be overwritten.
func (f *Facts) hasOtherUse(s *ServingSecret) bool {
	if _, complaint := f.Event(symptom.UnreadablePEM, symptom.CertFileMissing); complaint != nil {
		return false
	}
	switch {
	case s.Chain != nil:
		return f.Served != nil
	case s.Absent:
		return f.Served != nil && s.Mount.Optional
	case s.Mount != nil && s.Mount.KeyKey != "", lists.Find(s.Entries, func(e snapshot.Entry) bool { return !e.Empty }) == nil:
		return false
	}
	// A password or a CA to trust is not even half of a key pair.
	return lists.Find(s.Entries, func(e snapshot.Entry) bool {
		return e.Key == s.KeyKey || e.PublicKey != "" || e.Key == corev1.TLSCertKey && (len(e.Certs) == 0 || !e.Certs[0].IsCA)
	}) == nil
}

// namedForUs reports whether a Secret that is not mounted is named by the program
// or after it.
func (f *Facts) namedForUs(secret string, spec *snapshot.PodSpec) bool {
	rest, ok := strings.CutPrefix(secret, f.Ref.Name+"-")
	return slices.Contains(spec.Mentions, secret) || ok && !caName.MatchString(rest)
}

// Spec is that of the backend's next pod, or else of a present one.
func (f *Facts) Spec() *snapshot.PodSpec {
	switch {
	case len(f.Workloads) > 0:
		return &f.Workloads[0].Template
	case len(f.Pods) > 0:
		return &f.Pods[0].Spec
	}
	return nil
}

// OpenSecret loads a Secret as a pod would.
func (f *Facts) OpenSecret(secret *snapshot.Secret, mount *snapshot.Mount) *ServingSecret {
	s := &ServingSecret{Secret: secret, Mount: mount}
	f.chooseKeys(s)
	cert, key := s.Entry(s.CertKey), s.Entry(s.KeyKey)
	wanted := []string{s.CertKey, s.KeyKey}
	if mount != nil && !mount.Optional {
		wanted = append(wanted, mount.Keys...)
	}
	absent := slices.IndexFunc(wanted, func(key string) bool { return s.Entry(key) == nil })
	s.Split = cert != nil && len(cert.Certs) > 0 && f.leavesOut(s, s.KeyKey) &&
		(s.Holds(f.Served) || f.mountsEntry(func(e snapshot.Entry) bool { return Unlocks(e, cert.Certs[0]) }))
	switch {
	case s.Split:
		s.Chain = cert.Certs
	case len(s.Entries) == 0:
		s.Flaw = "it has no data"
	case absent >= 0:
		s.Flaw = "it has no key " + wanted[absent]
	case cert.Empty:
		s.Flaw = s.CertKey + " is empty"
	case key.Empty:
		s.Flaw = s.KeyKey + " is empty"
	case len(cert.Certs) == 0:
		s.Flaw = s.CertKey + " is not a certificate in PEM"
	case key.PublicKey == "":
		s.Flaw = s.KeyKey + " is not a private key in PEM"
	case !Unlocks(*key, cert.Certs[0]):
		s.Flaw = fmt.Sprintf("%s is not the key of %s", s.KeyKey, s.CertKey)
	default:
		s.Chain = cert.Certs
	}
	return s
}

// leavesOut reports whether a Secret lacks a key that the pod may well get from
// another source, and does not miss.
func (f *Facts) leavesOut(s *ServingSecret, key string) bool {
	_, complaint := f.Event(symptom.CertFileMissing)
	m := s.Mount
	return complaint == nil && m != nil && s.Entry(key) == nil && !slices.Contains(m.Keys, key) &&
		(m.Source != nil || len(m.Keys) > 0 || (m.CertKey == "") != (m.KeyKey == ""))
}

// lendsKey reports whether a Secret has just the private key of a certificate that
// is kept elsewhere, as in a ConfigMap.
func (f *Facts) lendsKey(s *ServingSecret) bool {
	key := lists.Find(s.Entries, func(e snapshot.Entry) bool { return e.PublicKey != "" })
	return key != nil && f.leavesOut(s, s.CertKey) &&
		(len(f.Endpoints) > 0 || f.mountsEntry(func(e snapshot.Entry) bool { return Unlocks(*key, e.Certs...) }))
}

// mountsEntry reports whether any Secret that the backend mounts has such a value.
func (f *Facts) mountsEntry(match func(snapshot.Entry) bool) bool {
	return slices.ContainsFunc(f.Spec().Mounts, func(m snapshot.Mount) bool {
		secret := f.Namespace.Secret(m.Secret)
		return secret != nil && lists.Find(secret.Entries, match) != nil
	})
}
