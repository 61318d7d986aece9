package diagnose

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
)

// store is the Secret from which a backend takes its certificate.
type store struct {
	*snapshot.Secret
	// mount is nil when the program reads the Secret through the API.
	mount *snapshot.Mount
	// certain says that more than a likely name speaks for this Secret.
	certain bool

	certKey, keyKey string
	// chain is what a pod would load. It is nil when flaw says why not.
	chain snapshot.Certificates
	flaw  string
	// split says that the private key comes from elsewhere.
	split bool
}

func (s *store) holds(chain snapshot.Certificates) bool {
	return len(chain) > 0 && s.Certificates().Contains(chain[0])
}

// The evidence that a Secret is the store, weakest first.
const (
	byNothing = iota
	byLikelyName
	byUnmountedCert
	byPurpose
	byComplaint
	byProvider
	byUnmountedContent
	byName
	byContent
)

// findStore matches by content where it can, and by the pod's spec where the
// Secret has none.
func (q *inquiry) findStore() *store {
	spec := q.spec()
	if spec == nil {
		return nil
	}
	var best *store
	var bestScore [3]int
	for _, secret := range q.Namespace.Secrets {
		candidate := q.openStore(secret, spec.Mount(secret.Name))
		score := [3]int{q.evidenceFor(candidate, spec)}
		if candidate.mount != nil {
			score[1] = int(candidate.mount.Purpose)
		}
		if candidate.chain == nil {
			score[2] = 1
		}
		if score[0] > byNothing && slices.Compare(score[:], bestScore[:]) > 0 {
			best, bestScore = candidate, score
			best.certain = score[0] > byLikelyName || len(spec.Mounts) == 1 && best.mount != nil
		}
	}
	return best
}

func (q *inquiry) evidenceFor(s *store, spec *snapshot.PodSpec) int {
	forUs := s.Find(func(e snapshot.Entry) bool { return len(e.Certs) > 0 && q.forUs(e.Certs[0]) }) != nil
	_, complaint := q.notice(symptom.SecretNotFound)
	if s.mount != nil {
		switch {
		case s.holds(q.served):
			return byContent
		case forUs:
			return byName
		case q.lendsKey(s):
			return byNothing
		case s.Name == q.openShiftSecret():
			return byProvider
		case s.mount.Purpose >= snapshot.ForServing:
			return byPurpose
		case s.mount.Purpose == snapshot.ForTLS && !q.hasOtherUse(s):
			return byLikelyName
		}
		return byNothing
	}
	switch {
	case s.holds(q.served):
		return byUnmountedContent
	case s.Absent && complaint != nil && complaint.Secret == s.Name && !q.working:
		return byComplaint
	case forUs && (q.served == nil || !q.working):
		// Beside a certificate that works, this may be a leftover or a neighbour's wildcard.
		return byUnmountedCert
	case q.served == nil && s.chain == nil && !s.Absent && q.namedForUs(s.Name, spec) && len(s.Certificates()) == 0 && !q.hasOtherUse(s):
		return byLikelyName
	}
	return byNothing
}

// hasOtherUse reports whether a Secret that only its name speaks for is evidently
// not where the served certificate comes from, and so must not be overwritten.
func (q *inquiry) hasOtherUse(s *store) bool {
	if _, complaint := q.notice(symptom.UnreadablePEM, symptom.CertFileMissing); complaint != nil {
		return false
	}
	switch {
	case s.chain != nil:
		return q.served != nil
	case s.Absent:
		return q.served != nil && s.mount.Optional
	case s.mount != nil && s.mount.KeyKey != "", s.Find(func(e snapshot.Entry) bool { return !e.Empty }) == nil:
		return false
	}
	// A password or a CA to trust is not even half of a key pair.
	return s.Find(func(e snapshot.Entry) bool {
		return e.Key == s.keyKey || e.PublicKey != "" || e.Key == corev1.TLSCertKey && (len(e.Certs) == 0 || !e.Certs[0].IsCA)
	}) == nil
}

// namedForUs reports whether a Secret that is not mounted is named by the program
// or after it.
func (q *inquiry) namedForUs(secret string, spec *snapshot.PodSpec) bool {
	rest, ok := strings.CutPrefix(secret, q.Ref.Name+"-")
	return slices.Contains(spec.Mentions, secret) || ok && !caName.MatchString(rest)
}

// spec is that of the backend's next pod, or else of a present one.
func (q *inquiry) spec() *snapshot.PodSpec {
	switch {
	case len(q.workloads) > 0:
		return &q.workloads[0].Template
	case len(q.Pods) > 0:
		return &q.Pods[0].Spec
	}
	return nil
}

var (
	caName      = regexp.MustCompile(`(?i)(^|[^a-z])(ca|root)([^a-z]|cert|key|$)|bundle`)
	keyName     = regexp.MustCompile(`(?i)key`)
	certName    = regexp.MustCompile(`(?i)cert|crt|\.pem$`)
	missingFile = regexp.MustCompile(`open (\S+): no such file`)
)

// openStore loads a Secret as a pod would.
func (q *inquiry) openStore(secret *snapshot.Secret, mount *snapshot.Mount) *store {
	s := &store{Secret: secret, mount: mount}
	q.chooseKeys(s)
	cert, key := s.Entry(s.certKey), s.Entry(s.keyKey)
	wanted := []string{s.certKey, s.keyKey}
	if mount != nil && !mount.Optional {
		wanted = append(wanted, mount.Keys...)
	}
	absent := slices.IndexFunc(wanted, func(key string) bool { return s.Entry(key) == nil })
	s.split = cert != nil && len(cert.Certs) > 0 && q.leavesOut(s, s.keyKey) &&
		(s.holds(q.served) || q.mountsEntry(func(e snapshot.Entry) bool { return e.Unlocks(cert.Certs[0]) }))
	switch {
	case s.split:
		s.chain = cert.Certs
	case len(s.Entries) == 0:
		s.flaw = "it has no data"
	case absent >= 0:
		s.flaw = "it has no key " + wanted[absent]
	case cert.Empty:
		s.flaw = s.certKey + " is empty"
	case key.Empty:
		s.flaw = s.keyKey + " is empty"
	case len(cert.Certs) == 0:
		s.flaw = s.certKey + " is not a certificate in PEM"
	case key.PublicKey == "":
		s.flaw = s.keyKey + " is not a private key in PEM"
	case !key.Unlocks(cert.Certs[0]):
		s.flaw = fmt.Sprintf("%s is not the key of %s", s.keyKey, s.certKey)
	default:
		s.chain = cert.Certs
	}
	return s
}

// leavesOut reports whether a Secret lacks a key that the pod may well get from
// another source, and does not miss.
func (q *inquiry) leavesOut(s *store, key string) bool {
	_, complaint := q.notice(symptom.CertFileMissing)
	m := s.mount
	return complaint == nil && m != nil && s.Entry(key) == nil && !slices.Contains(m.Keys, key) &&
		(m.Source != nil || len(m.Keys) > 0 || (m.CertKey == "") != (m.KeyKey == ""))
}

// lendsKey reports whether a Secret has just the private key of a certificate that
// is kept elsewhere, as in a ConfigMap.
func (q *inquiry) lendsKey(s *store) bool {
	key := s.Find(func(e snapshot.Entry) bool { return e.PublicKey != "" })
	return key != nil && q.leavesOut(s, s.certKey) &&
		(len(q.endpoints) > 0 || q.mountsEntry(func(e snapshot.Entry) bool { return slices.ContainsFunc(e.Certs, key.Unlocks) }))
}

// mountsEntry reports whether any Secret that the backend mounts has such a value.
func (q *inquiry) mountsEntry(match func(snapshot.Entry) bool) bool {
	return slices.ContainsFunc(q.spec().Mounts, func(m snapshot.Mount) bool {
		secret := q.Namespace.Secret(m.Secret)
		return secret != nil && secret.Find(match) != nil
	})
}

// chooseKeys finds the keys that the program reads: from its flags, from its
// complaints, from the Secret's contents, and at last by convention.
func (q *inquiry) chooseKeys(s *store) {
	if s.mount != nil {
		s.certKey, s.keyKey = s.mount.CertKey, s.mount.KeyKey
		if _, complaint := q.notice(symptom.CertFileMissing); complaint != nil && len(s.mount.Keys) == 0 {
			if match := missingFile.FindStringSubmatch(complaint.Text); match != nil && path.Dir(match[1]) == s.mount.Dir {
				if name := path.Base(match[1]); keyName.MatchString(name) {
					s.keyKey = cmp.Or(s.keyKey, name)
				} else if !caName.MatchString(name) {
					s.certKey = cmp.Or(s.certKey, name)
				}
			}
		}
	}
	first := func(matches ...func(snapshot.Entry) bool) string {
		for _, match := range matches {
			if entry := s.Find(match); entry != nil {
				return entry.Key
			}
		}
		return ""
	}
	s.certKey = cmp.Or(s.certKey, first(
		// The conventional key may have the CA of a certificate that stands beside it.
		func(e snapshot.Entry) bool {
			ca := s.Entry(corev1.TLSCertKey)
			return len(e.Certs) > 0 && q.served.Contains(e.Certs[0]) && !e.Certs[0].IsCA &&
				ca != nil && len(ca.Certs) > 0 && ca.Certs[0].IsCA && signed(ca.Certs[0], e.Certs[0])
		},
		func(e snapshot.Entry) bool { return e.Key == corev1.TLSCertKey },
		func(e snapshot.Entry) bool {
			return len(e.Certs) > 0 && !caName.MatchString(e.Key) && q.forUs(e.Certs[0])
		},
		func(e snapshot.Entry) bool { return len(e.Certs) > 0 && !e.Certs[0].IsCA },
		func(e snapshot.Entry) bool {
			return certName.MatchString(e.Key) && !keyName.MatchString(e.Key) && !caName.MatchString(e.Key)
		},
	), corev1.TLSCertKey)
	if s.certKey == corev1.TLSCertKey {
		s.keyKey = cmp.Or(s.keyKey, corev1.TLSPrivateKeyKey)
	}
	cert := s.Entry(s.certKey)
	s.keyKey = cmp.Or(s.keyKey, first(
		func(e snapshot.Entry) bool { return cert != nil && len(cert.Certs) > 0 && e.Unlocks(cert.Certs[0]) },
		func(e snapshot.Entry) bool { return keyName.MatchString(e.Key) && !caName.MatchString(e.Key) },
	), corev1.TLSPrivateKeyKey)
}

// unfillable lists the absent keys that the mount insists on, and that a new
// certificate would not fill.
func (s *store) unfillable() []string {
	if s.mount == nil || s.mount.Optional {
		return nil
	}
	return snapshot.Filter(s.mount.Keys, func(key string) bool {
		return s.Entry(key) == nil && key != s.certKey && key != s.keyKey && key != s.caKey()
	})
}

// caKey is where the Secret keeps its CA, or would.
func (s *store) caKey() string {
	keys := []string{}
	for _, entry := range s.Entries {
		keys = append(keys, entry.Key)
	}
	if s.mount != nil {
		keys = append(keys, s.mount.Keys...)
	}
	for _, key := range keys {
		if caName.MatchString(key) && !keyName.MatchString(key) && key != s.certKey {
			return key
		}
	}
	return corev1.ServiceAccountRootCAKey
}
