package backend

import (
	"bytes"
	"crypto"
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/util/keyutil"

	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/core/snapshot"
)

// Entries describes the values of a Secret, without giving any away.
func Entries(data map[string][]byte) []snapshot.Entry {
	var entries []snapshot.Entry
	for _, key := range slices.Sorted(maps.Keys(data)) {
		value := data[key]
		entry := snapshot.Entry{Key: key, Empty: len(bytes.TrimSpace(value)) == 0, Certs: pki.Decode(value)}
		if key := privateKeyOf(value); key != nil {
			entry.PublicKey = DigestKey(key.Public())
		}
		entries = append(entries, entry)
	}
	return entries
}

// privateKeyOf reads a key as crypto/tls does, whatever its PEM label says of its
// encoding: some programs write PKCS #1 under the label of PKCS #8.
func privateKeyOf(data []byte) crypto.Signer {
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if !strings.HasSuffix(block.Type, "PRIVATE KEY") {
			continue
		}
		for _, block.Type = range []string{keyutil.PrivateKeyBlockType, keyutil.RSAPrivateKeyBlockType, keyutil.ECPrivateKeyBlockType} {
			key, _ := keyutil.ParsePrivateKeyPEM(pem.EncodeToMemory(block))
			if signer, ok := key.(crypto.Signer); ok {
				return signer
			}
		}
	}
	return nil
}

// DigestKey is what [snapshot.Entry.PublicKey] holds for a key.
func DigestKey(public crypto.PublicKey) string {
	der, err := x509.MarshalPKIXPublicKey(public)
	if err != nil {
		return ""
	}
	sum := sha256.Sum256(der)
	return hex.EncodeToString(sum[:16])
}

// Unlocks reports whether an entry holds the private key of any of the certificates.
func Unlocks(e snapshot.Entry, certs ...*x509.Certificate) bool {
	return e.PublicKey != "" && slices.ContainsFunc(certs, func(c *x509.Certificate) bool { return e.PublicKey == DigestKey(c.PublicKey) })
}

// CertificatesIn returns the certificates under every key of a Secret.
func CertificatesIn(s *snapshot.Secret) snapshot.Certificates {
	var certs snapshot.Certificates
	for _, entry := range s.Entries {
		certs = append(certs, entry.Certs...)
	}
	return certs
}

// UnissuedFor stands for a certificate that is yet to be issued, of which only the names are known.
func UnissuedFor(hosts []string) snapshot.Certificates {
	return snapshot.Certificates{{DNSNames: hosts, NotAfter: time.Unix(1<<40, 0), PublicKey: make(ed25519.PublicKey, ed25519.PublicKeySize)}}
}

// Unissued reports whether [UnissuedFor] made a chain.
func Unissued(chain snapshot.Certificates) bool { return len(chain) > 0 && chain[0].Raw == nil }

// AllCertificates lists every certificate in a Snapshot, each once.
func AllCertificates(snap *snapshot.Snapshot) snapshot.Certificates {
	var certs snapshot.Certificates
	for _, hook := range snap.Hooks {
		certs = append(certs, hook.CABundle.Certs...)
		if direct := hook.Probes.Direct; direct != nil {
			certs = append(certs, direct.Chain...)
		}
	}
	for _, n := range snap.Namespaces {
		for _, secret := range n.Secrets {
			certs = append(certs, CertificatesIn(secret)...)
		}
		for _, pod := range n.Pods {
			for _, handshake := range pod.Handshakes {
				certs = append(certs, handshake.Chain...)
			}
		}
	}
	slices.SortFunc(certs, func(a, b *x509.Certificate) int { return bytes.Compare(a.Raw, b.Raw) })
	return slices.CompactFunc(certs, (*x509.Certificate).Equal)
}
