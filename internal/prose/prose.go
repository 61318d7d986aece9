// Package prose puts objects into the sentences of findings and plans.
package prose

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/lists"
)

// List writes "a, b and c", and counts the rest of a long list.
func List[T any](items []T) string {
	const most = 4
	var words []string
	for _, item := range items[:min(len(items), most)] {
		words = append(words, fmt.Sprint(item))
	}
	if len(items) > most {
		words = append(words, fmt.Sprintf("%d more", len(items)-most))
	}
	if last := len(words) - 1; last > 0 {
		return strings.Join(words[:last], ", ") + " and " + words[last]
	}
	return strings.Join(words, "")
}

// Registrations names the objects that register the hooks.
func Registrations(hooks []*snapshot.Hook) string {
	return List(lists.Set(lists.Map(hooks, func(h *snapshot.Hook) string { return h.Object })))
}

// ValidFor says which names a certificate has.
func ValidFor(cert *x509.Certificate) string {
	if names := snapshot.Names(cert); len(names) > 0 {
		return "valid for " + List(names)
	}
	return "valid for no name"
}

// Date writes a time to the minute.
func Date(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 UTC") }

// HookNames lists the hooks' own names.
func HookNames(hooks []*snapshot.Hook) string {
	return List(lists.Set(lists.Map(hooks, func(h *snapshot.Hook) string { return h.Name })))
}

// maxText bounds each piece of text that a cluster or a backend can put into a
// Snapshot.
const maxText = 2000

// Clip cuts text from a cluster to the length that a Snapshot keeps.
func Clip(text string) string {
	if len(text) <= maxText {
		return text
	}
	return strings.ToValidUTF8(text[:maxText], "") + "…"
}

// Subject names a certificate. Some, such as kubebuilder's, have an empty subject.
func Subject(cert *x509.Certificate) string {
	return cmp.Or(cert.Subject.String(), List(snapshot.Names(cert)), "with no name")
}

// Issuer names the CA of a certificate.
func Issuer(cert *x509.Certificate) string {
	if cert.CheckSignature(cert.SignatureAlgorithm, cert.RawTBSCertificate, cert.Signature) == nil {
		return "itself"
	}
	return cmp.Or(cert.Issuer.String(), "a CA with no name")
}

// Count writes a number with its noun, as in "1 hook" and "2 hooks".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
