package backend

import (
	"bytes"
	"crypto"
	"encoding/pem"
	"maps"
	"slices"
	"strings"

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
			entry.PublicKey = snapshot.DigestKey(key.Public())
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
