// Package pki issues the certificates that repairs, fixtures and throw-away
// clusters need.
package pki

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"time"

	"k8s.io/client-go/util/keyutil"
)

// Lifetime is how long a certificate lasts when its template does not say.
const Lifetime = 365 * 24 * time.Hour

// clockSkew backdates certificates, for API servers whose clock runs behind.
const clockSkew = time.Hour

// Pair is a certificate and its private key.
type Pair struct {
	Cert    *x509.Certificate
	Key     crypto.Signer
	CertPEM []byte
	KeyPEM  []byte
}

// Authority returns the template of a CA.
func Authority(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
}

// Server returns the template of a serving certificate for DNS names and IP
// addresses.
func Server(hosts ...string) *x509.Certificate {
	template := &x509.Certificate{
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range hosts {
		template.Subject.CommonName = cmp.Or(template.Subject.CommonName, host)
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return template
}

// ServiceNames lists the DNS names of a Service, shortest first.
func ServiceNames(namespace, name string) []string {
	short := name + "." + namespace
	return []string{name, short, short + ".svc", short + ".svc.cluster.local"}
}

// Issue makes a new key and a certificate for it, signed by issuer, or by the
// key itself when issuer is nil. Validity left unset starts now and lasts for
// [Lifetime].
func Issue(template *x509.Certificate, issuer *Pair) (*Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("generate a key for %s: %w", template.Subject, err)
	}
	filled := *template
	if filled.NotBefore.IsZero() {
		filled.NotBefore = time.Now().Add(-clockSkew)
	}
	if filled.NotAfter.IsZero() {
		filled.NotAfter = time.Now().Add(Lifetime)
	}
	if issuer == nil {
		issuer = &Pair{Cert: &filled, Key: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, &filled, issuer.Cert, key.Public(), issuer.Key)
	if err != nil {
		return nil, fmt.Errorf("sign %s: %w", template.Subject, err)
	}
	cert, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, fmt.Errorf("read back %s: %w", template.Subject, err)
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	if err != nil {
		return nil, fmt.Errorf("encode the key of %s: %w", template.Subject, err)
	}
	return &Pair{Cert: cert, Key: key, CertPEM: Encode(cert), KeyPEM: keyPEM}, nil
}

// Encode writes certificates as PEM.
func Encode(certs ...*x509.Certificate) []byte {
	var out []byte
	for _, cert := range certs {
		out = append(out, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw})...)
	}
	return out
}

// Decode returns the certificates in PEM data. Like the API server, it skips
// whatever else is there.
func Decode(data []byte) []*x509.Certificate {
	var certs []*x509.Certificate
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" || len(block.Headers) > 0 {
			continue
		}
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			certs = append(certs, cert)
		}
	}
	return certs
}
