package diagnose

import (
	"bytes"
	"crypto/x509"
	"slices"
	"time"

	"github.com/tenterhook/tenterhook/core/snapshot"
)

// verifies reports whether the API server would accept a chain for every hook.
func (q *inquiry) verifies(chain snapshot.Certificates) bool {
	fit := q.forUs(chain[0]) && current(chain[0], q.snap.Taken)
	return !slices.ContainsFunc(q.Hooks, func(h *snapshot.Hook) bool {
		return h.Verified() && (!fit || !q.trusts(h, chain))
	})
}

// trusts reports whether a hook's caBundle verifies a chain, names aside.
func (q *inquiry) trusts(hook *snapshot.Hook, chain snapshot.Certificates) bool {
	switch {
	case !hook.Verified():
		return true
	case hook.CABundle.Empty():
		// The API server's system roots decide, and ours may differ from them.
		return hook.Probes.Direct != nil && hook.Probes.Direct.Public && !hook.Probes.Call.Failed() ||
			slices.ContainsFunc(q.Hooks, func(h *snapshot.Hook) bool { return h.CRD == nil && h.CABundle.Empty() && h.Probes.Call.Passed() })
	default:
		return verify(chain, hook.CABundle.Certs, q.snap.Taken) == nil
	}
}

// verify is the API server's check of a chain, but for the name.
func verify(chain, roots snapshot.Certificates, now time.Time) error {
	_, err := chain[0].Verify(x509.VerifyOptions{Roots: roots.Pool(), Intermediates: chain[1:].Pool(), CurrentTime: now})
	return err
}

func current(cert *x509.Certificate, now time.Time) bool {
	return !now.Before(cert.NotBefore) && !now.After(cert.NotAfter)
}

// lineage follows signatures from a leaf to one of the roots, whatever the dates
// and usages on the way, and returns nil if they lead to none. It tells a CA that
// is wrong from one that is right and unfit.
func lineage(leaf *x509.Certificate, links, roots snapshot.Certificates) snapshot.Certificates {
	path, issuers := snapshot.Certificates{leaf}, slices.Concat(roots, links)
	for last := leaf; !roots.Contains(last); path = append(path, last) {
		i := slices.IndexFunc(issuers, func(issuer *x509.Certificate) bool { return !path.Contains(issuer) && signed(issuer, last) })
		if i < 0 {
			return nil
		}
		last = issuers[i]
	}
	return path
}

func signed(issuer, cert *x509.Certificate) bool {
	return bytes.Equal(issuer.RawSubject, cert.RawIssuer) &&
		issuer.CheckSignature(cert.SignatureAlgorithm, cert.RawTBSCertificate, cert.Signature) == nil
}
