package replay

import (
	"cmp"
	"crypto/x509"
	"maps"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
)

// secret is a Secret to write. Its values are nil if it is to be absent.
type secret struct {
	snapshot.Meta
	tls, immutable bool
	values         map[string]value
}

// value is one key of a Secret. The zero value is text that is not PEM.
type value struct {
	empty bool
	certs snapshot.Certificates
	// private says that it holds a private key: that of keyOf, or of no known
	// certificate.
	private bool
	keyOf   *x509.Certificate
}

func (m *model) modelSecrets() {
	certs := backend.AllCertificates(m.snap)
	for _, n := range m.snap.Namespaces {
		for _, captured := range n.Secrets {
			// Other types ask controllers to put something there, such as a token.
			s := &secret{Meta: captured.Meta, tls: captured.Type == corev1.SecretTypeTLS, immutable: captured.Immutable}
			if !captured.Absent {
				s.values = map[string]value{}
				for _, entry := range captured.Entries {
					v := value{empty: entry.Empty, certs: entry.Certs, private: entry.PublicKey != ""}
					if i := slices.IndexFunc(certs, func(c *x509.Certificate) bool { return backend.Unlocks(entry, c) }); i >= 0 {
						v.keyOf = certs[i]
					}
					s.values[entry.Key] = v
				}
			}
			m.secrets[objectName{n.Name, s.Name}] = s
		}
	}
}

// secretsOf lists a namespace's Secrets by name.
func (m *model) secretsOf(namespace string) []*secret {
	secrets := lists.Filter(slices.Collect(maps.Values(m.secrets)), func(s *secret) bool { return s.Namespace == namespace })
	slices.SortFunc(secrets, func(a, b *secret) int { return cmp.Compare(a.Name, b.Name) })
	return secrets
}

// addSecret makes up an empty Secret, of this name if that is free.
func (m *model) addSecret(namespace, name string) *secret {
	for m.secrets[objectName{namespace, name}] != nil {
		name += "-2"
	}
	s := &secret{Meta: snapshot.Meta{Namespace: namespace, Name: name}, values: map[string]value{}}
	m.secrets[objectName{namespace, name}] = s
	return s
}

// find returns the first key that matches, or "".
func (s *secret) find(match func(key string, v value) bool) string {
	for _, key := range slices.Sorted(maps.Keys(s.values)) {
		if match(key, s.values[key]) {
			return key
		}
	}
	return ""
}

// holds reports whether one of the values starts with a certificate that matches.
func (s *secret) holds(match func(*x509.Certificate) bool) bool {
	return s.find(func(_ string, v value) bool { return len(v.certs) > 0 && match(v.certs[0]) }) != ""
}

// source is where a stand-in finds its certificate.
type source struct {
	*secret
	// mount is nil for a Secret that is read through the API.
	mount           *snapshot.Mount
	certKey, keyKey string
}

var (
	caName   = regexp.MustCompile(`(?i)(^|[^a-z])ca([^a-z]|cert|key|$)`)
	certName = regexp.MustCompile(`(?i)cert|crt`)
	keyName  = regexp.MustCompile(`(?i)key`)
)

// sourceIn works out which keys of a Secret the program read. The served
// certificate may be nil.
func sourceIn(s *secret, mount *snapshot.Mount, served *x509.Certificate) *source {
	src := &source{secret: s, mount: mount}
	if mount != nil {
		src.certKey, src.keyKey = mount.CertKey, mount.KeyKey
	}
	src.certKey = cmp.Or(src.certKey,
		s.find(func(key string, v value) bool {
			return len(v.certs) > 0 && v.certs[0].Equal(served) && !caName.MatchString(key)
		}),
		s.find(func(key string, _ value) bool { return key == corev1.TLSCertKey }),
		s.find(func(_ string, v value) bool { return len(v.certs) > 0 && !v.certs[0].IsCA }),
		s.find(func(key string, _ value) bool {
			return certName.MatchString(key) && !keyName.MatchString(key) && !caName.MatchString(key)
		}),
		corev1.TLSCertKey)
	src.keyKey = cmp.Or(src.keyKey,
		s.find(func(_ string, v value) bool { return src.unlockedBy(v) }),
		s.find(func(key string, _ value) bool { return keyName.MatchString(key) && !caName.MatchString(key) }),
		corev1.TLSPrivateKeyKey)
	return src
}

func (s *source) unlockedBy(key value) bool {
	certs := s.values[s.certKey].certs
	return len(certs) > 0 && key.keyOf != nil && string(key.keyOf.RawSubjectPublicKeyInfo) == string(certs[0].RawSubjectPublicKeyInfo)
}

// chain is what a pod that starts now would serve, or nil if it could not start.
func (s *source) chain() snapshot.Certificates {
	if !s.unlockedBy(s.values[s.keyKey]) {
		return nil
	}
	return s.values[s.certKey].certs
}

// serving returns the Secret as it must have been when a pod loaded a chain. For
// no chain, that is absent.
func (s *source) serving(chain snapshot.Certificates) *secret {
	then := *s.secret
	then.immutable, then.values = false, nil
	if chain == nil {
		return &then
	}
	then.values = map[string]value{}
	if s.mount != nil {
		for _, key := range s.mount.Keys {
			then.values[key] = value{}
		}
	}
	maps.Copy(then.values, s.values)
	then.values[s.certKey] = value{certs: chain}
	key := value{private: true, keyOf: chain[0]}
	if s.keyKey == s.certKey {
		key.certs = chain
	}
	then.values[s.keyKey] = key
	return &then
}

// fill makes the Secret hold a chain for good.
func (s *source) fill(chain snapshot.Certificates) { s.values = s.serving(chain).values }

func (s *secret) object(mint *mint) (*corev1.Secret, error) {
	object := &corev1.Secret{ObjectMeta: metaOf(s.Meta), Data: map[string][]byte{}, Type: corev1.SecretTypeOpaque}
	if s.tls {
		object.Type = corev1.SecretTypeTLS
	}
	if s.immutable {
		object.Immutable = &s.immutable
	}
	for key, v := range s.values {
		data, err := mint.certPEM(v.certs)
		if err != nil {
			return nil, err
		}
		if v.private {
			private, err := mint.keyPEM(v.keyOf)
			if err != nil {
				return nil, err
			}
			data = append(data, private...)
		}
		if len(data) == 0 && !v.empty {
			data = []byte("not captured")
		}
		object.Data[key] = append([]byte{}, data...)
	}
	return object, nil
}
