package faults

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"

	"k8s.io/client-go/util/keyutil"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/internal/backend"
)

// SecretDeleted removes the certificate's Secret.
var SecretDeleted = Fault{
	Name: "secret-deleted", Summary: "The certificate's Secret is deleted",
	Cause: diagnose.CertSecretMissing, Part: Certificate, Unfit: withoutSecret,
	Act: thenKillPods(func(ctx context.Context, c *kube.Client, t *Target) error { return c.Delete(ctx, t.secret()) }),
}

// SecretBlanked empties every value of the Secret.
var SecretBlanked = Fault{
	Name: "secret-blanked", Summary: "The certificate's Secret is applied again, empty",
	Cause: diagnose.CertSecretInvalid, Part: Certificate, Unfit: withoutSecret,
	Act: thenKillPods(func(ctx context.Context, c *kube.Client, t *Target) error {
		secret := t.secret()
		return c.Update(ctx, secret, func() error {
			for key := range secret.Data {
				secret.Data[key] = []byte{}
			}
			return nil
		})
	}),
}

// KeyMismatched leaves the certificate with another's key.
var KeyMismatched = Fault{
	Name: "key-mismatched", Summary: "The Secret gets a new key and keeps its old certificate",
	Cause: diagnose.CertSecretInvalid, Part: Certificate, Unfit: withoutSecret,
	Act: thenKillPods(func(ctx context.Context, c *kube.Client, t *Target) error {
		key, err := keyutil.MakeEllipticPrivateKeyPEM()
		if err != nil {
			return err
		}
		return t.editSecret(ctx, c, func(s *servingSecret) error {
			s.data[s.KeyKey] = key
			return nil
		})
	}),
}

func withoutSecret(t *Target) string {
	if t.Secret == "" {
		return "no Secret holds the backend's certificate"
	}
	return ""
}

// servingSecret is a Secret's data, and which of its keys holds what.
type servingSecret struct {
	*backend.ServingSecret
	data map[string][]byte
}

func (t *Target) editSecret(ctx context.Context, c *kube.Client, edit func(*servingSecret) error) error {
	secret := t.secret()
	return c.Update(ctx, secret, func() error {
		s, err := t.openSecret(secret.Data)
		if err != nil {
			return err
		}
		return edit(s)
	})
}

func (t *Target) openSecret(data map[string][]byte) (*servingSecret, error) {
	facts := backend.Facts{Backend: &backend.Backend{Host: snapshot.ServiceRef{Namespace: t.Namespace, Name: t.Service}.Host()}}
	s := facts.OpenSecret(&snapshot.Secret{Entries: backend.Entries(data)}, nil)
	if s.Chain == nil {
		return nil, fmt.Errorf("%w: it holds no certificate with a matching key", ErrUnfit)
	}
	return &servingSecret{s, data}, nil
}

// setCA replaces every other certificate and private key, and reports whether there was
// such a certificate.
func (s *servingSecret) setCA(ca *pki.Pair) (found bool) {
	for _, entry := range s.Entries {
		switch {
		case entry.Key == s.CertKey, entry.Key == s.KeyKey:
		case len(entry.Certs) > 0:
			s.data[entry.Key], found = ca.CertPEM, true
		case entry.PublicKey != "":
			s.data[entry.Key] = ca.KeyPEM
		}
	}
	return found
}

// templateEdit changes the templates of a certificate and its CA before they are issued.
type templateEdit func(t *Target, leaf, ca *x509.Certificate)

// reissue writes a new CA, and a certificate for the same names, to the Secret.
// It returns the CA.
func (t *Target) reissue(ctx context.Context, c *kube.Client, edit templateEdit) (ca *pki.Pair, err error) {
	err = t.editSecret(ctx, c, func(s *servingSecret) error {
		leafTemplate, caTemplate := pki.Server(s.Chain[0].DNSNames...), pki.Authority(cmp.Or(s.Chain[0].Issuer.CommonName, t.Service+"-ca"))
		leafTemplate.IPAddresses = s.Chain[0].IPAddresses
		if edit != nil {
			edit(t, leafTemplate, caTemplate)
		}
		if ca, err = pki.Issue(caTemplate, nil); err != nil {
			return err
		}
		leaf, err := pki.Issue(leafTemplate, ca)
		if err != nil {
			return err
		}
		s.data[s.CertKey], s.data[s.KeyKey] = leaf.CertPEM, leaf.KeyPEM
		s.setCA(ca)
		return nil
	})
	return ca, err
}

// reissueAndTrust also gives the new CA to the hooks, so that nothing is wrong
// but what was edited.
func reissueAndTrust(edit templateEdit) action {
	return func(ctx context.Context, c *kube.Client, t *Target) error {
		ca, err := t.reissue(ctx, c, edit)
		if err != nil {
			return err
		}
		return t.setCABundle(ctx, c, ca.CertPEM)
	}
}
