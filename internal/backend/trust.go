package backend

import (
	"bytes"
	"crypto/x509"
	"slices"
	"strings"
	"time"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/lists"
)

// ForHost reports whether a certificate is valid for the backend's name.
func (f *Facts) ForHost(cert *x509.Certificate) bool { return cert.VerifyHostname(f.Host) == nil }

// Verifies reports whether the API server would accept a chain for every hook.
func (f *Facts) Verifies(chain snapshot.Certificates) bool {
	fit := f.ForHost(chain[0]) && Current(chain[0], f.Snapshot.Taken)
	return !slices.ContainsFunc(f.Hooks, func(h *snapshot.Hook) bool {
		return VerifiesTLS(h) && (!fit || !f.Trusts(h, chain))
	})
}

// Trusts reports whether a hook's caBundle verifies a chain, names aside.
func (f *Facts) Trusts(hook *snapshot.Hook, chain snapshot.Certificates) bool {
	switch {
	case !VerifiesTLS(hook):
		return true
	case EmptyBundle(hook.CABundle):
		// The API server's system roots decide, and ours may differ from them.
		return hook.Probes.Direct != nil && hook.Probes.Direct.Public && !CallFailed(hook.Probes.Call) ||
			slices.ContainsFunc(f.Hooks, func(h *snapshot.Hook) bool {
				return h.CRD == nil && EmptyBundle(h.CABundle) && CallPassed(h.Probes.Call)
			})
	default:
		return Verify(chain, hook.CABundle.Certs, f.Snapshot.Taken) == nil
	}
}

// Verify is the API server's check of a chain, but for the name.
func Verify(chain, roots snapshot.Certificates, now time.Time) error {
	_, err := chain[0].Verify(x509.VerifyOptions{Roots: Pool(roots), Intermediates: Pool(chain[1:]), CurrentTime: now})
	return err
}

// Current reports whether a certificate is valid at a time.
func Current(cert *x509.Certificate, now time.Time) bool {
	return !now.Before(cert.NotBefore) && !now.After(cert.NotAfter)
}

// SignaturePath follows signatures from a leaf to one of the roots, whatever the dates
// and usages on the way, and returns nil if they lead to none. It tells a CA that
// is wrong from one that is right and unusable.
func SignaturePath(leaf *x509.Certificate, links, roots snapshot.Certificates) snapshot.Certificates {
	path, issuers := snapshot.Certificates{leaf}, slices.Concat(roots, links)
	for last := leaf; !slices.ContainsFunc(roots, last.Equal); path = append(path, last) {
		i := slices.IndexFunc(issuers, func(issuer *x509.Certificate) bool {
			return !slices.ContainsFunc(path, issuer.Equal) && Signed(issuer, last)
		})
		if i < 0 {
			return nil
		}
		last = issuers[i]
	}
	return path
}

// Signed reports whether issuer signed cert, whatever their dates and usages.
func Signed(issuer, cert *x509.Certificate) bool {
	return bytes.Equal(issuer.RawSubject, cert.RawIssuer) &&
		issuer.CheckSignature(cert.SignatureAlgorithm, cert.RawTBSCertificate, cert.Signature) == nil
}

// OutsideNames lists the names of a certificate that lead outside the cluster.
func (f *Facts) OutsideNames(cert *x509.Certificate) []string {
	return lists.Filter(cert.DNSNames, func(name string) bool {
		labels := strings.Split(name, ".")
		return len(labels) > 1 && name != f.Host && !slices.Contains(labels, "svc") && labels[0] != "localhost" &&
			(len(labels) > 2 || labels[0] != f.Ref.Name && labels[1] != f.Ref.Namespace)
	})
}

// ForService reports whether any of the certificates is for a Service's name.
func ForService(s *snapshot.Service, certs ...*x509.Certificate) bool {
	return slices.ContainsFunc(certs, func(c *x509.Certificate) bool { return c.VerifyHostname(RefTo(s, 0).Host()) == nil })
}

// ForAnotherService reports whether any of the certificates is for another
// Service of the namespace.
func (f *Facts) ForAnotherService(certs snapshot.Certificates) bool {
	return slices.ContainsFunc(f.Namespace.Services, func(s *snapshot.Service) bool { return s != f.Service && ForService(s, certs...) })
}

// Unexpired drops the certificates that can no longer verify anything.
func (f *Facts) Unexpired(certs snapshot.Certificates) snapshot.Certificates {
	return lists.Filter(certs, func(c *x509.Certificate) bool { return f.Snapshot.Taken.Before(c.NotAfter) })
}

// StoredIssuer finds, in the namespace's Secrets, a CA that verifies the certificate.
func (f *Facts) StoredIssuer() *x509.Certificate {
	if f.Chain == nil || !f.ForHost(f.Chain[0]) {
		return nil
	}
	var certs snapshot.Certificates
	if f.Secret != nil {
		certs = CertificatesIn(f.Secret.Secret)
	}
	certs = append(certs, f.SecretCertificates()...)
	// A root outlives the certificates under it, and a leaf is pinned only if it is its own.
	for _, root := range []bool{true, false} {
		for _, cert := range certs {
			if Signed(cert, cert) == root && (root || cert.IsCA) && Verify(f.Chain, snapshot.Certificates{cert}, f.Snapshot.Taken) == nil {
				return cert
			}
		}
	}
	return nil
}

// SecretCertificates lists those of every Secret of the namespace that was read.
func (f *Facts) SecretCertificates() snapshot.Certificates {
	var certs snapshot.Certificates
	for _, secret := range f.Namespace.Secrets {
		certs = append(certs, CertificatesIn(secret)...)
	}
	return certs
}

// StoredCA is what the serving Secret has under its key for the CA.
func (f *Facts) StoredCA() snapshot.Certificates {
	if f.Secret == nil || f.Secret.Entry(f.Secret.CAKey()) == nil {
		return nil
	}
	return f.Secret.Entry(f.Secret.CAKey()).Certs
}

// Pool returns certificates as roots or intermediates for a verification.
func Pool(certs snapshot.Certificates) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, cert := range certs {
		pool.AddCert(cert)
	}
	return pool
}
