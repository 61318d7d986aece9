package cause

import (
	"slices"
	"strings"

	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
)

// injectionFault says why a hook's injection annotation will do no good, or is "".
func (q manifestCheck) injectionFault(hook *snapshot.Hook) string {
	ref := hook.Meta.Annotations[snapshot.InjectFromCertificate]
	in, name, _ := strings.Cut(ref, "/")
	if ours := q.Certificate(); ours != nil && q.Snapshot.Namespace(in).Certificate(name) != nil && !q.selfSigned(ours) {
		// Every Certificate under one CA gives the same bundle.
		return ""
	}
	if backend.AsksOpenShift(hook) && q.Snapshot.Platform.OpenShift {
		return ""
	}
	ref = hook.Meta.Annotations[snapshot.InjectFromSecret]
	if in, _, ok := strings.Cut(ref, "/"); ok && q.Ref != nil && in != q.Ref.Namespace && q.Snapshot.Namespaces[in] == nil {
		return snapshot.InjectFromSecret + " names " + ref + ", and the release has nothing in that namespace"
	}
	if in, name, _ := strings.Cut(ref, "/"); q.Snapshot.Namespace(in).Secret(name) != nil {
		// Whether it will be provided is a question about the store.
		return ""
	}
	return q.BrokenInjection(hook)
}

func (q manifestCheck) selfSigned(certificate *snapshot.Certificate) bool {
	return certificate != nil && q.Release.SelfSigned[certificate.Namespace+"/"+certificate.Name]
}

// untrusting lists the hooks of a kind that may be left without the backend's CA.
func (q manifestCheck) untrusting(kind func(*snapshot.Hook) bool) []*snapshot.Hook {
	if q.SelectsNothing() {
		return nil
	}
	return lists.Filter(q.Hooks, func(h *snapshot.Hook) bool {
		switch {
		case !kind(h):
			return false
		case q.Chain != nil:
			return slices.Contains(q.Distrusting, h)
		case h.CABundle.Empty() && h.URL != "":
			// A public CA may well sign a URL's host.
			return false
		}
		// No CA that exists today has signed a Certificate that signs itself.
		return (len(q.Unexpired(h.CABundle.Certs)) == 0 || q.selfSigned(q.Certificate())) && q.unprovided(h)
	})
}

// distrust completes a finding about the hooks' caBundle.
func (q manifestCheck) distrust(f *Finding, hooks []*snapshot.Hook) *Finding {
	certain := slices.ContainsFunc(hooks, func(h *snapshot.Hook) bool { return q.bundleProspect(h) == never })
	if !certain {
		q.describeProspect(f, perhaps)
	}
	advice := remedy.ByHand("put the CA of the certificate for %s into the caBundle of %s, or have it injected", q.Host, briefly(hooks))
	if certificate := q.Certificate(); certificate != nil {
		advice = remedy.ByHand("annotate %s with %s: %s/%s", briefly(hooks), snapshot.InjectFromCertificate, certificate.Namespace, certificate.Name)
	} else if q.Snapshot.Platform.OpenShift && q.OpenShiftSecret() != "" {
		advice = remedy.ByHand(`annotate %s with %s: "true"`, briefly(hooks), snapshot.OpenShiftInject)
	}
	return f.breaking(hooks).warningIf(!certain).repairedBy(advice)
}

// unfilled is the finding about a caBundle with no certificate in it.
func (q manifestCheck) unfilled(hooks []*snapshot.Hook, format string) *Finding {
	if len(hooks) == 0 {
		return nil
	}
	f := q.distrust(found(format, briefly(hooks)), hooks)
	if f.Severity != Warning {
		f.because("no annotation asks for a CA, and no workload of the release has the right to write one")
	}
	if f.Severity != Warning && q.Secret == nil && len(q.Workloads) > 0 {
		f.because("%s mounts no certificate either", q.Subject())
		f.Plan = remedy.ByHand("switch the webhook on, with a certificate for %s and its CA in the caBundle, or leave the hooks out", q.Host)
	}
	return f
}
