package faults

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"maps"
	"slices"

	"k8s.io/client-go/util/keyutil"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/fixtures/kube"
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
			s.data[s.key] = key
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
	data      map[string][]byte
	leaf      *x509.Certificate
	cert, key string
	// cas hold other certificates, and caKeys other private keys.
	cas, caKeys []string
}

func (t *Target) editSecret(ctx context.Context, c *kube.Client, edit func(*servingSecret) error) error {
	secret := t.secret()
	return c.Update(ctx, secret, func() error {
		s, err := readServingSecret(secret.Data)
		if err != nil {
			return err
		}
		return edit(s)
	})
}

// readServingSecret goes by content, because programs name the keys as they like.
func readServingSecret(data map[string][]byte) (*servingSecret, error) {
	var certs, keys []string
	for _, name := range slices.Sorted(maps.Keys(data)) {
		if len(pki.Decode(data[name])) > 0 {
			certs = append(certs, name)
		} else if _, err := keyutil.ParsePrivateKeyPEM(data[name]); err == nil {
			keys = append(keys, name)
		}
	}
	var found *servingSecret
	for c, cert := range certs {
		for k, key := range keys {
			// A CA kept with its own key is a pair too, but not the one served.
			if pair, err := tls.X509KeyPair(data[cert], data[key]); err == nil && (found == nil || found.leaf.IsCA && !pair.Leaf.IsCA) {
				found = &servingSecret{
					data: data, leaf: pair.Leaf, cert: cert, key: key,
					cas: slices.Concat(certs[:c], certs[c+1:]), caKeys: slices.Concat(keys[:k], keys[k+1:]),
				}
			}
		}
	}
	if found == nil {
		return nil, fmt.Errorf("%w: it holds no certificate with a matching key", ErrUnfit)
	}
	return found, nil
}

func (s *servingSecret) setCA(ca *pki.Pair) {
	for _, name := range s.cas {
		s.data[name] = ca.CertPEM
	}
	for _, name := range s.caKeys {
		s.data[name] = ca.KeyPEM
	}
}

// spoiler changes the templates of a certificate and its CA before they are issued.
type spoiler func(t *Target, leaf, ca *x509.Certificate)

// reissue writes a new CA, and a certificate for the same names, to the Secret.
// It returns the CA.
func (t *Target) reissue(ctx context.Context, c *kube.Client, spoil spoiler) (ca *pki.Pair, err error) {
	err = t.editSecret(ctx, c, func(s *servingSecret) error {
		leafTemplate, caTemplate := pki.Server(s.leaf.DNSNames...), pki.Authority(cmp.Or(s.leaf.Issuer.CommonName, t.Service+"-ca"))
		leafTemplate.IPAddresses = s.leaf.IPAddresses
		if spoil != nil {
			spoil(t, leafTemplate, caTemplate)
		}
		if ca, err = pki.Issue(caTemplate, nil); err != nil {
			return err
		}
		leaf, err := pki.Issue(leafTemplate, ca)
		if err != nil {
			return err
		}
		s.data[s.cert], s.data[s.key] = leaf.CertPEM, leaf.KeyPEM
		s.setCA(ca)
		return nil
	})
	return ca, err
}

// reissueAndTrust also gives the new CA to the hooks, so that nothing is wrong
// but what was spoilt.
func reissueAndTrust(spoil spoiler) action {
	return func(ctx context.Context, c *kube.Client, t *Target) error {
		ca, err := t.reissue(ctx, c, spoil)
		if err != nil {
			return err
		}
		return t.setCABundle(ctx, c, ca.CertPEM)
	}
}
