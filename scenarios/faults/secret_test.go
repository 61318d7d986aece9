package faults

import (
	"crypto/tls"
	"crypto/x509"
	"slices"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/fixtures/kube"
)

func TestSecretKeysAreFoundByContent(t *testing.T) {
	g := NewWithT(t)
	issue := func(template *x509.Certificate, issuer *pki.Pair) *pki.Pair {
		pair, err := pki.Issue(template, issuer)
		g.Expect(err).NotTo(HaveOccurred())
		return pair
	}
	ca, next := issue(pki.Authority("ca"), nil), issue(pki.Authority("next"), nil)
	leaf := issue(pki.Server("webhook"), ca)

	// The CA and its key sort first, and are a pair as well.
	data := map[string][]byte{"a": ca.CertPEM, "b": ca.KeyPEM, "note": []byte("kept"), "y": leaf.KeyPEM, "z": slices.Concat(leaf.CertPEM, ca.CertPEM)}
	secret, err := (&Target{}).openSecret(data)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect([]string{secret.CertKey, secret.KeyKey}).To(Equal([]string{"z", "y"}))
	secret.setCA(next)
	g.Expect(data).To(And(HaveKeyWithValue("a", next.CertPEM), HaveKeyWithValue("b", next.KeyPEM), HaveKeyWithValue("note", []byte("kept"))))
	g.Expect(tls.X509KeyPair(data["z"], data["y"])).Error().NotTo(HaveOccurred())

	g.Expect((&Target{}).openSecret(map[string][]byte{"tls.crt": leaf.CertPEM, "tls.key": ca.KeyPEM})).Error().To(MatchError(ErrUnfit))
}

func TestAFaultThatDoesNotFitTouchesNothing(t *testing.T) {
	converter := &Target{WorkloadKind: "DaemonSet", Hooks: []Registration{{Kind: kube.CRD, Name: "widgets.example.com"}}}
	for _, fault := range []Fault{SecretDeleted, CertExpired, CABundleGarbled, ScaledToZero, SelfDeadlock} {
		// With no client, any request would panic.
		NewWithT(t).Expect(fault.Inject(t.Context(), nil, converter)).To(MatchError(ErrUnfit), fault.Name)
	}
}
