package snapshot

import (
	"crypto/x509"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/internal/lists"
)

// Certificates is a chain, leaf first, or a bundle.
type Certificates []*x509.Certificate

// savedCertificate is a certificate as a person can read it. Only PEM is read
// back.
type savedCertificate struct {
	Subject  string    `json:"subject"`
	Issuer   string    `json:"issuer"`
	Names    []string  `json:"names,omitempty"`
	NotAfter time.Time `json:"notAfter"`
	PEM      string    `json:"pem"`
}

// MarshalJSON writes each certificate as PEM, beside a summary.
func (c Certificates) MarshalJSON() ([]byte, error) {
	saved := make([]savedCertificate, len(c))
	for i, cert := range c {
		saved[i] = savedCertificate{cert.Subject.String(), cert.Issuer.String(), Names(cert), cert.NotAfter, string(pki.Encode(cert))}
	}
	return json.Marshal(saved)
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (c *Certificates) UnmarshalJSON(data []byte) error {
	var saved []savedCertificate
	if err := json.Unmarshal(data, &saved); err != nil {
		return err
	}
	*c = nil
	for _, one := range saved {
		certs := pki.Decode([]byte(one.PEM))
		if len(certs) != 1 {
			return fmt.Errorf("the certificate of %q is damaged", one.Subject)
		}
		*c = append(*c, certs[0])
	}
	return nil
}

// Names lists the DNS names and IP addresses for which a certificate is valid.
func Names(cert *x509.Certificate) []string {
	names := slices.Clone(cert.DNSNames)
	for _, ip := range cert.IPAddresses {
		names = append(names, ip.String())
	}
	return names
}

// Bundle is a caBundle. Its bytes are not kept: people paste keys there.
type Bundle struct {
	Certs Certificates `json:"certificates,omitempty"`
	// Stray says that the bytes are not just Certs as PEM. With no Certs, the
	// bundle is unparsable.
	Stray bool `json:"stray,omitempty"`
	// Blank says that the bytes are white space, a common placeholder.
	Blank bool `json:"blank,omitempty"`
}

// Secret is what can be said of a Secret without giving it away. One that could
// not be read is not in the Snapshot.
type Secret struct {
	Meta      `json:"metadata"`
	Absent    bool              `json:"absent,omitempty"`
	Type      corev1.SecretType `json:"type,omitempty"`
	Immutable bool              `json:"immutable,omitempty"`
	Created   time.Time         `json:"created,omitzero"`
	Entries   []Entry           `json:"entries,omitempty"`
	Owner     *Owner            `json:"owner,omitempty"`
	Managers
	// RefusesInjection marks a Secret whose CA a hook asks for, and that lacks [AllowInjection].
	RefusesInjection bool `json:"refusesInjection,omitempty"`
	// Expected marks a Secret of the manifests as its Owner will fill it.
	Expected bool `json:"-"`
}

// Entry describes one value of a Secret.
type Entry struct {
	Key   string       `json:"key"`
	Empty bool         `json:"empty,omitempty"`
	Certs Certificates `json:"certificates,omitempty"`
	// PublicKey is a digest of the public half of the private key in the value.
	PublicKey string `json:"publicKey,omitempty"`
}

// Entry returns the value under a key, or nil.
func (s *Secret) Entry(key string) *Entry {
	return lists.Find(s.Entries, func(e Entry) bool { return e.Key == key })
}

// Certificate is a cert-manager Certificate: a promise to fill a Secret.
type Certificate struct {
	Meta     `json:"metadata"`
	Secret   string   `json:"secret"`
	DNSNames []string `json:"dnsNames,omitempty"`
	// NotReady is cert-manager's reason for not having issued it.
	NotReady string `json:"notReady,omitempty"`
	// Renewal is when cert-manager means to issue it again.
	Renewal time.Time `json:"renewal,omitzero"`
	Owner   *Owner    `json:"owner,omitempty"`

	// SelfSigned and CASecret say who signs it, where the manifests have its issuer.
	SelfSigned bool   `json:"-"`
	CASecret   string `json:"-"`
	// ClientOnly says that the manifests ask for client authentication, and not for serving.
	ClientOnly bool `json:"-"`
}
