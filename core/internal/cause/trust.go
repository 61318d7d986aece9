package cause

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/prose"
)

const trustRepair = "Adds the CA that is kept beside the certificate in the cluster, keeping the bundle's other valid CAs. " +
	"If the cluster has no such CA, has the certificate reissued. What an endpoint presents is never trusted."

// untrusting lists the hooks that are known not to trust the backend, and whose
// caBundle is of a kind. Without a certificate to check, only some are known.
func (q *input) untrusting(kind func(*snapshot.Hook) bool) []*snapshot.Hook {
	if q.Chain != nil {
		return lists.Filter(q.Distrusting, kind)
	}
	return lists.Filter(q.Hooks, func(h *snapshot.Hook) bool {
		switch {
		case !h.Verified() || !kind(h):
			return false
		case slices.Contains(q.FailingWith(symptom.UnknownAuthority), h):
			return q.External() || len(h.CABundle.Certs) == 0
		case h.CABundle.Empty():
			// No public CA signs a Service's name.
			return h.URL == "" && !q.CallPassed()
		}
		return len(h.CABundle.Certs) == 0
	})
}

// distrust completes a finding about the caBundle.
func (q *input) distrust(f *Finding, hooks []*snapshot.Hook) *Finding {
	if q.Chain != nil {
		hooks = q.Distrusting
		f.because("%s was issued by %s", q.Origin, prose.Issuer(q.Chain[0]))
		q.latent(f)
	}
	return f.breaking(hooks).repairedBy(q.remedy.RestoreTrust())
}

// brokenInjection says why a hook's injection annotation does nothing, or is "".
func (q *input) brokenInjection(hook *snapshot.Hook) string {
	annotation := snapshot.InjectFromCertificate
	if hook.Meta.Annotations[annotation] == "" {
		annotation = snapshot.InjectFromSecret
	}
	ref := hook.Meta.Annotations[annotation]
	in, name, _ := strings.Cut(ref, "/")
	namespace := q.Snapshot.Namespace(in)
	issuance, secret := namespace.Issuance(name), namespace.Secret(name)
	complaint := ""
	switch {
	case ref == "" && backend.AsksOpenShift(hook) && !q.Snapshot.Platform.OpenShift:
		return "the OpenShift annotation " + snapshot.OpenShiftInject + " asks for it, and nothing here acts on that"
	case ref == "":
		return ""
	case name == "" || in == "":
		complaint = "which is not of the form NAMESPACE/NAME"
	case annotation == snapshot.InjectFromSecret:
		if secret == nil || !secret.Absent {
			return ""
		}
		complaint = "and there is no such Secret"
	case !q.Snapshot.Platform.CertManager:
		complaint = "and cert-manager is not installed"
	case issuance == nil && namespace.IssuancesKnown:
		complaint = "and there is no such Certificate"
	case issuance != nil && q.Certificate() != nil && issuance != q.Certificate():
		complaint = "but Certificate " + q.Certificate().Name + " fills the backend's Secret"
	default:
		return ""
	}
	return fmt.Sprintf("%s names %s, %s", annotation, ref, complaint)
}
