package collect

import (
	"bytes"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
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
	kept.Entries = backend.Entries(values)
	return kept
}
