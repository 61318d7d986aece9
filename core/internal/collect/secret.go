package collect

import (
	"bytes"
	"crypto"
	"encoding/pem"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/keyutil"
	"k8s.io/utils/ptr"

	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/core/snapshot"
)

func bundleOf(data []byte) snapshot.Bundle {
	certs := pki.Decode(data)
	return snapshot.Bundle{
		Certs: certs,
		Stray: !bytes.Equal(data, pki.Encode(certs...)),
		Blank: len(data) > 0 && len(bytes.TrimSpace(data)) == 0,
	}
}

func secretOf(secret *corev1.Secret, source *snapshot.Source) *snapshot.Secret {
	kept := &snapshot.Secret{Meta: metaOf(secret, source), Type: secret.Type, Immutable: ptr.Deref(secret.Immutable, false), Created: secret.CreationTimestamp.UTC()}
	kept.Owner = ownerOf(secret)
	kept.Managers, _ = managersOf(secret, "data", "type")
	values := map[string][]byte{}
	maps.Copy(values, secret.Data)
	for key, value := range secret.StringData {
		values[key] = []byte(value)
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		value := values[key]
		entry := snapshot.Entry{Key: key, Empty: len(bytes.TrimSpace(value)) == 0, Certs: pki.Decode(value)}
		if key := privateKeyOf(value); key != nil {
			entry.PublicKey = snapshot.DigestKey(key.Public())
		}
		kept.Entries = append(kept.Entries, entry)
	}
	return kept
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
