package replay

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"k8s.io/client-go/util/keyutil"

	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
)

// mint makes a double of each captured certificate. Every captured key has one new
// key, so that what signed, shared a key with or unlocked what stays so.
type mint struct {
	model *model
	// shift moves the time of the capture to now.
	shift time.Duration
	// bySubject holds the certificates that may have issued others.
	bySubject map[string]snapshot.Certificates
	keys      map[string]*ecdsa.PrivateKey
	doubles   map[string]*x509.Certificate
}

func newMint(m *model, now time.Time) *mint {
	mint := &mint{
		model: m, shift: now.Sub(m.snap.Taken),
		bySubject: map[string]snapshot.Certificates{}, keys: map[string]*ecdsa.PrivateKey{}, doubles: map[string]*x509.Certificate{},
	}
	certs := backend.AllCertificates(m.snap)
	for _, secret := range m.secrets {
		for _, value := range secret.values {
			certs = append(certs, value.certs...)
		}
	}
	for _, cert := range certs {
		if peers := mint.bySubject[string(cert.RawSubject)]; !slices.ContainsFunc(peers, cert.Equal) {
			mint.bySubject[string(cert.RawSubject)] = append(peers, cert)
		}
	}
	return mint
}

func (m *mint) key(id string) (key *ecdsa.PrivateKey, err error) {
	if m.keys[id] == nil {
		m.keys[id], err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	}
	return m.keys[id], err
}

// keyPEM returns the private key of a certificate's double or, for nil, one that
// fits no certificate.
func (m *mint) keyPEM(cert *x509.Certificate) ([]byte, error) {
	id := "stray"
	if cert != nil {
		id = string(cert.RawSubjectPublicKeyInfo)
	}
	key, err := m.key(id)
	if err != nil {
		return nil, err
	}
	return keyutil.MarshalPrivateKeyToPEM(key)
}

// certPEM returns the doubles of certificates.
func (m *mint) certPEM(certs snapshot.Certificates) ([]byte, error) {
	var out []byte
	for _, cert := range certs {
		if m.doubles[string(cert.Raw)] == nil {
			double, err := m.double(cert)
			if err != nil {
				return nil, fmt.Errorf("make a certificate like that of %q: %w", cert.Subject, err)
			}
			m.doubles[string(cert.Raw)] = double
		}
		out = append(out, pki.Encode(m.doubles[string(cert.Raw)])...)
	}
	return out, nil
}

// double copies only what verification looks at. URLs for revocation lists and
// issuers are not among that.
func (m *mint) double(cert *x509.Certificate) (*x509.Certificate, error) {
	template := &x509.Certificate{
		RawSubject: cert.RawSubject, SubjectKeyId: cert.SubjectKeyId, AuthorityKeyId: cert.AuthorityKeyId,
		NotBefore: m.move(cert.NotBefore), NotAfter: m.move(cert.NotAfter),
		DNSNames: slices.Concat(cert.DNSNames, m.model.addedNames(cert)), IPAddresses: cert.IPAddresses,
		URIs: cert.URIs, EmailAddresses: cert.EmailAddresses,
		KeyUsage: cert.KeyUsage, ExtKeyUsage: cert.ExtKeyUsage, UnknownExtKeyUsage: cert.UnknownExtKeyUsage,
		BasicConstraintsValid: cert.BasicConstraintsValid, IsCA: cert.IsCA,
		PermittedDNSDomains: cert.PermittedDNSDomains, ExcludedDNSDomains: cert.ExcludedDNSDomains,
	}
	if cert.IsCA {
		template.MaxPathLen, template.MaxPathLenZero = cert.MaxPathLen, cert.MaxPathLenZero
	}
	// Go writes version 3 alone, in which a root has to say that it is one.
	if cert.Version < 3 && signs(cert, cert) {
		template.BasicConstraintsValid, template.IsCA = true, true
	}
	if slices.Contains([]x509.SignatureAlgorithm{x509.SHA1WithRSA, x509.ECDSAWithSHA1}, cert.SignatureAlgorithm) {
		template.SignatureAlgorithm = x509.ECDSAWithSHA1
	}

	// An issuer that is not in the bundle gets a key that nothing trusts.
	signerID := "unseen " + string(cert.RawIssuer) + string(cert.AuthorityKeyId)
	candidates := m.bySubject[string(cert.RawIssuer)]
	if i := slices.IndexFunc(candidates, func(issuer *x509.Certificate) bool { return signs(issuer, cert) }); i >= 0 {
		signerID = string(candidates[i].RawSubjectPublicKeyInfo)
	}
	signer, err := m.key(signerID)
	if err != nil {
		return nil, err
	}
	key, err := m.key(string(cert.RawSubjectPublicKeyInfo))
	if err != nil {
		return nil, err
	}
	der, err := x509.CreateCertificate(rand.Reader, template, &x509.Certificate{RawSubject: cert.RawIssuer}, key.Public(), signer)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(der)
}

// endOfTime is the last date that a certificate can have, and a common one.
var endOfTime = time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC)

func (m *mint) move(t time.Time) time.Time {
	if t = t.Add(m.shift); t.After(endOfTime) {
		return endOfTime
	}
	return t
}

func signs(issuer, cert *x509.Certificate) bool {
	return issuer.CheckSignature(cert.SignatureAlgorithm, cert.RawTBSCertificate, cert.Signature) == nil
}
