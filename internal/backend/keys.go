package backend

import (
	"cmp"
	"crypto/x509"
	"path"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/lists"
)

var (
	caName      = regexp.MustCompile(`(?i)(^|[^a-z])(ca|root)([^a-z]|cert|key|$)|bundle`)
	caFile      = regexp.MustCompile(`(?i)^(root|(root[-_.]?)?ca)([-_.]?(cert|crt|bundle))?(\.(pem|crt))?$`)
	keyName     = regexp.MustCompile(`(?i)key`)
	certName    = regexp.MustCompile(`(?i)cert|crt|\.pem$`)
	missingFile = regexp.MustCompile(`open (\S+): no such file`)
)

// chooseKeys finds the keys that the program reads: from its flags, from its
// complaints, from the Secret's contents, and at last by convention.
func (f *Facts) chooseKeys(s *ServingSecret) {
	if s.Mount != nil {
		s.CertKey, s.KeyKey = s.Mount.CertKey, s.Mount.KeyKey
		if _, complaint := f.Event(symptom.CertFileMissing); complaint != nil && len(s.Mount.Keys) == 0 {
			if match := missingFile.FindStringSubmatch(complaint.Text); match != nil && path.Dir(match[1]) == s.Mount.Dir {
				if name := path.Base(match[1]); keyName.MatchString(name) {
					s.KeyKey = name
				} else if !caName.MatchString(name) {
					s.CertKey = name
				}
			}
		}
	}
	// What is served outranks what a name suggests.
	serving := s.Holds(f.Served)
	if named := s.Entry(s.CertKey); serving && (named == nil || len(named.Certs) == 0 || !s.holdsUnder(s.CertKey, f.Served) && !f.ForHost(named.Certs[0])) {
		s.CertKey = ""
	}
	first := func(matches ...func(snapshot.Entry) bool) string {
		for _, match := range matches {
			if entry := lists.Find(s.Entries, match); entry != nil {
				return entry.Key
			}
		}
		return ""
	}
	s.CertKey = cmp.Or(s.CertKey, first(
		// The conventional key may have the CA of a certificate that stands beside it.
		func(e snapshot.Entry) bool {
			ca := s.Entry(corev1.TLSCertKey)
			return len(e.Certs) > 0 && slices.ContainsFunc(f.Served, e.Certs[0].Equal) && !e.Certs[0].IsCA &&
				ca != nil && len(ca.Certs) > 0 && ca.Certs[0].IsCA && Signed(ca.Certs[0], e.Certs[0])
		},
		func(e snapshot.Entry) bool {
			return e.Key == corev1.TLSCertKey && (!serving || len(e.Certs) == 0 || s.holdsUnder(e.Key, f.Served) || f.ForHost(e.Certs[0]))
		},
		func(e snapshot.Entry) bool { return s.holdsUnder(e.Key, f.Served) && !caName.MatchString(e.Key) },
		func(e snapshot.Entry) bool {
			return len(e.Certs) > 0 && !caName.MatchString(e.Key) && f.ForHost(e.Certs[0])
		},
		func(e snapshot.Entry) bool { return len(e.Certs) > 0 && !e.Certs[0].IsCA },
		func(e snapshot.Entry) bool {
			return certName.MatchString(e.Key) && !keyName.MatchString(e.Key) && !caName.MatchString(e.Key)
		},
	), corev1.TLSCertKey)
	if s.CertKey == corev1.TLSCertKey {
		s.KeyKey = cmp.Or(s.KeyKey, corev1.TLSPrivateKeyKey)
	}
	cert := s.Entry(s.CertKey)
	unlocks := func(e snapshot.Entry) bool { return cert != nil && len(cert.Certs) > 0 && Unlocks(e, cert.Certs[0]) }
	if named := s.Entry(s.KeyKey); serving && (named == nil || !unlocks(*named)) {
		s.KeyKey = cmp.Or(first(unlocks), s.KeyKey)
	}
	s.KeyKey = cmp.Or(s.KeyKey, first(
		unlocks,
		func(e snapshot.Entry) bool { return keyName.MatchString(e.Key) && !caName.MatchString(e.Key) },
	), corev1.TLSPrivateKeyKey)
}

// MissingKeys lists the absent keys that the mount insists on, and that a new
// certificate would not fill.
func (s *ServingSecret) MissingKeys() []string {
	if s.Mount == nil || s.Mount.Optional {
		return nil
	}
	return lists.Filter(s.Mount.Keys, func(key string) bool {
		return s.Entry(key) == nil && key != s.CertKey && key != s.KeyKey && key != s.CAKey()
	})
}

// CAKey is where the Secret keeps its CA, or would. Its content tells before its name.
func (s *ServingSecret) CAKey() string {
	for _, match := range []func(snapshot.Entry) bool{
		func(e snapshot.Entry) bool { return slices.ContainsFunc(e.Certs, s.signedBy) },
		func(e snapshot.Entry) bool { return e.Key == corev1.ServiceAccountRootCAKey },
		func(e snapshot.Entry) bool { return caFile.MatchString(e.Key) },
	} {
		if ca := lists.Find(s.Entries, func(e snapshot.Entry) bool { return e.Key != s.CertKey && e.Key != corev1.TLSCertKey && match(e) }); ca != nil {
			return ca.Key
		}
	}
	if s.Mount != nil {
		if i := slices.IndexFunc(s.Mount.Keys, caFile.MatchString); i >= 0 {
			return s.Mount.Keys[i]
		}
	}
	return corev1.ServiceAccountRootCAKey
}

// signedBy reports whether a CA signed any certificate under the certificate's key.
func (s *ServingSecret) signedBy(ca *x509.Certificate) bool {
	entry := s.Entry(s.CertKey)
	return entry != nil && slices.ContainsFunc(entry.Certs, func(cert *x509.Certificate) bool { return Signed(ca, cert) })
}

// pairFile matches the names that leave no doubt of a key's purpose.
var pairFile = regexp.MustCompile(`(?i)^((tls|server|serving|webhook)[-_.]?)?(cert|crt|key)(\.pem)?$`)

// Proven reports whether a key of the serving Secret is shown to be the certificate,
// its private key or its CA: by its content or, where that is absent or spoilt, by
// the pod's asking for it.
func (f *Facts) Proven(key string) bool {
	s := f.Secret
	entry := cmp.Or(s.Entry(key), &snapshot.Entry{Empty: true})
	asked := pairFile.MatchString(key) || s.Mount != nil && (key == s.Mount.CertKey || key == s.Mount.KeyKey)
	isCA := func(cert *x509.Certificate) bool {
		return s.signedBy(cert) || slices.ContainsFunc(f.Hooks, func(h *snapshot.Hook) bool { return slices.ContainsFunc(h.CABundle.Certs, cert.Equal) })
	}
	switch {
	case key == s.CertKey && len(entry.Certs) > 0:
		return s.Holds(f.Served) || f.ForHost(entry.Certs[0]) || f.Served == nil && s.Certainty == Proven
	case key == s.CertKey:
		_, complaint := f.Event(symptom.UnreadablePEM, symptom.CertFileMissing, symptom.SecretNotFound)
		return (entry.Empty || asked) && (s.Certainty == Proven || complaint != nil || f.SelfManager() != nil)
	case key == s.KeyKey:
		own := s.Entry(s.CertKey)
		return f.Proven(s.CertKey) && (entry.Empty || own != nil && Unlocks(*entry, own.Certs...) ||
			asked && !Unlocks(*entry, CertificatesIn(s.Secret)...))
	case len(entry.Certs) > 0:
		// A CA beside its own key is there to sign with, which only its provider does.
		signs := lists.Find(s.Entries, func(e snapshot.Entry) bool { return e.Key != s.KeyKey && Unlocks(e, entry.Certs...) }) != nil
		return key == s.CAKey() && (!signs || f.SelfManager() != nil) && slices.ContainsFunc(entry.Certs, isCA)
	case entry.Empty:
		return s.Absent && caFile.MatchString(key) || key == s.CAKey() && (s.Entry(key) != nil || s.Mount != nil && slices.Contains(s.Mount.Keys, key))
	}
	// A CA's private key is its provider's to replace, and never ours.
	return f.SelfManager() != nil && Unlocks(*entry, lists.Filter(CertificatesIn(s.Secret), isCA)...)
}

// ProviderKeys are those that cert-manager, OpenShift and OLM write.
var ProviderKeys = []string{
	corev1.TLSCertKey, corev1.TLSPrivateKeyKey, corev1.ServiceAccountRootCAKey,
	"tls-combined.pem", "key.der", "keystore.jks", "keystore.p12", "truststore.jks", "truststore.p12", "olmCAKey",
}

// OtherKeys lists the keys of the serving Secret that hold something else.
func (f *Facts) OtherKeys() []string {
	var keys []string
	provided := f.Provider().Renews()
	for _, entry := range f.Secret.Entries {
		if !entry.Empty && !f.Proven(entry.Key) && (!provided || !slices.Contains(ProviderKeys, entry.Key)) {
			keys = append(keys, entry.Key)
		}
	}
	return keys
}
