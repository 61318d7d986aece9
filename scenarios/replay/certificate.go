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
	"github.com/tenterhook/tenterhook/internal/lists"
)

// reissuer makes a copy of each captured certificate. Every captured key has one new
// key, so that what signed, shared a key with or unlocked what stays so.
type reissuer struct {
	snap *snapshot.Snapshot
	// shift moves the time of the capture to now.
	shift time.Duration
	// keys are by the digest of the captured public key.
	keys   map[string]*ecdsa.PrivateKey
	copies map[string]*x509.Certificate
}

func newReissuer(snap *snapshot.Snapshot) *reissuer {
	return &reissuer{snap: snap, shift: time.Since(snap.Taken), keys: map[string]*ecdsa.PrivateKey{}, copies: map[string]*x509.Certificate{}}
}

func (r *reissuer) key(id string) (key *ecdsa.PrivateKey, err error) {
	if r.keys[id] == nil {
		r.keys[id], err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	}
	return r.keys[id], err
}

func (r *reissuer) keyPEM(digest string) ([]byte, error) {
	key, err := r.key(digest)
	if err != nil {
		return nil, err
	}
	return keyutil.MarshalPrivateKeyToPEM(key)
}

// certPEM returns the copies of certificates.
func (r *reissuer) certPEM(certs snapshot.Certificates) ([]byte, error) {
	var out []byte
	for _, cert := range certs {
		if r.copies[string(cert.Raw)] == nil {
			copied, err := r.reissue(cert)
			if err != nil {
				return nil, fmt.Errorf("make a certificate like that of %q: %w", cert.Subject, err)
			}
			r.copies[string(cert.Raw)] = copied
		}
		out = append(out, pki.Encode(r.copies[string(cert.Raw)])...)
	}
	return out, nil
}

// reissue copies only what verification looks at. URLs for revocation lists and
// issuers are not among that.
func (r *reissuer) reissue(cert *x509.Certificate) (*x509.Certificate, error) {
	template := &x509.Certificate{
		RawSubject: cert.RawSubject, SubjectKeyId: cert.SubjectKeyId, AuthorityKeyId: cert.AuthorityKeyId,
		NotBefore: r.move(cert.NotBefore), NotAfter: r.move(cert.NotAfter),
		DNSNames: slices.Concat(cert.DNSNames, r.addedNames(cert)), IPAddresses: cert.IPAddresses,
		URIs: cert.URIs, EmailAddresses: cert.EmailAddresses,
		KeyUsage: cert.KeyUsage, ExtKeyUsage: cert.ExtKeyUsage, UnknownExtKeyUsage: cert.UnknownExtKeyUsage,
		BasicConstraintsValid: cert.BasicConstraintsValid, IsCA: cert.IsCA,
		PermittedDNSDomains: cert.PermittedDNSDomains, ExcludedDNSDomains: cert.ExcludedDNSDomains,
	}
	if cert.IsCA {
		template.MaxPathLen, template.MaxPathLenZero = cert.MaxPathLen, cert.MaxPathLenZero
	}
	// Go writes version 3 alone, in which a root has to say that it is one.
	if cert.Version < 3 && backend.Signed(cert, cert) {
		template.BasicConstraintsValid, template.IsCA = true, true
	}
	if slices.Contains([]x509.SignatureAlgorithm{x509.SHA1WithRSA, x509.ECDSAWithSHA1}, cert.SignatureAlgorithm) {
		template.SignatureAlgorithm = x509.ECDSAWithSHA1
	}

	// An issuer that is not in the bundle gets a key that nothing trusts.
	signerID := "unseen " + string(cert.RawIssuer) + string(cert.AuthorityKeyId)
	candidates := backend.AllCertificates(r.snap)
	if i := slices.IndexFunc(candidates, func(issuer *x509.Certificate) bool { return backend.Signed(issuer, cert) }); i >= 0 {
		signerID = backend.DigestKey(candidates[i].PublicKey)
	}
	signer, err := r.key(signerID)
	if err != nil {
		return nil, err
	}
	key, err := r.key(backend.DigestKey(cert.PublicKey))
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

func (r *reissuer) move(t time.Time) time.Time {
	if t = t.Add(r.shift); t.After(endOfTime) {
		return endOfTime
	}
	return t
}

// addedNames lists the Services that take the place of URLs for which a certificate is valid.
func (r *reissuer) addedNames(cert *x509.Certificate) []string {
	var names []string
	for _, hook := range r.snap.Hooks {
		if hook.URL != "" && cert.VerifyHostname(backend.HostOf(hook)) == nil && cert.VerifyHostname(hook.Service.Host()) != nil {
			names = append(names, hook.Service.Host())
		}
	}
	return lists.Set(names)
}
