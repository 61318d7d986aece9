package diagnose

import (
	"slices"
	"strings"

	"github.com/tenterhook/tenterhook/core/internal/prose"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
)

// injectionFault says why a hook's injection annotation will do no good, or is "".
func (q forecast) injectionFault(hook *snapshot.Hook) string {
	ref := hook.Meta.Annotations[snapshot.InjectFromCertificate]
	in, name, _ := strings.Cut(ref, "/")
	if ours := q.Certificate(); ours != nil && q.Snapshot.Namespace(in).Issuance(name) != nil && !q.selfSigned(ours) {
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
	return q.brokenInjection(hook)
}

func (q forecast) selfSigned(issuance *snapshot.Issuance) bool {
	return issuance != nil && q.Snapshot.Release.SelfSigned[issuance.Namespace+"/"+issuance.Name]
}

// untrusting lists the hooks of a kind that may be left without the backend's CA.
func (q forecast) untrusting(kind func(*snapshot.Hook) bool) []*snapshot.Hook {
	if q.SelectsNothing() {
		return nil
	}
	return snapshot.Filter(q.Hooks, func(h *snapshot.Hook) bool {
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
func (q forecast) distrust(f *Finding, hooks []*snapshot.Hook) *Finding {
	certain := slices.ContainsFunc(hooks, func(h *snapshot.Hook) bool { return q.bundleProspect(h) == never })
	if !certain {
		q.describeProspect(f, perhaps)
	}
	advice := byHand("put the CA of the certificate for %s into the caBundle of %s, or have it injected", q.Host, briefly(hooks))
	if issuance := q.Certificate(); issuance != nil {
		advice = byHand("annotate %s with %s: %s/%s", briefly(hooks), snapshot.InjectFromCertificate, issuance.Namespace, issuance.Name)
	} else if q.Snapshot.Platform.OpenShift && q.OpenShiftSecret() != "" {
		advice = byHand(`annotate %s with %s: "true"`, briefly(hooks), snapshot.OpenShiftInject)
	}
	return f.breaking(hooks).warningIf(!certain).repairedBy(advice)
}

func (q forecast) injection() *Finding {
	hooks := q.untrusting(func(h *snapshot.Hook) bool { return q.injectionFault(h) != "" })
	if len(hooks) == 0 {
		return nil
	}
	f := found("The caBundle of %s waits for an injection that the release does not bring about.", briefly(hooks))
	for _, hook := range hooks {
		f.because("%s", q.injectionFault(hook))
	}
	// A CA that is kept apart from the release signs a certificate that the release
	// does not sign itself.
	apart := !slices.ContainsFunc(hooks, func(h *snapshot.Hook) bool {
		in, name, _ := strings.Cut(h.Meta.Annotations[snapshot.InjectFromCertificate]+h.Meta.Annotations[snapshot.InjectFromSecret], "/")
		ours := q.Certificate()
		return in == "" || name == "" || q.selfSigned(ours) || ours != nil && (ours.Name == name || ours.Namespace == in)
	})
	return q.distrust(f, hooks).warningIf(apart)
}

// unfilled is the finding about a caBundle with no certificate in it.
func (q forecast) unfilled(hooks []*snapshot.Hook, format string) *Finding {
	if len(hooks) == 0 {
		return nil
	}
	f := q.distrust(found(format, briefly(hooks)), hooks)
	if f.Severity != Warning {
		f.because("no annotation asks for a CA, and no workload of the release has the right to write one")
	}
	if f.Severity != Warning && q.Secret == nil && len(q.Workloads) > 0 {
		f.because("%s mounts no certificate either", q.Subject())
		f.Plan = byHand("switch the webhook on, with a certificate for %s and its CA in the caBundle, or leave the hooks out", q.Host)
	}
	return f
}

func (q forecast) bundleInvalid() *Finding {
	return q.unfilled(q.untrusting(func(h *snapshot.Hook) bool { return q.unparsable(h) && q.injectionFault(h) == "" }),
		"The caBundle of %s is not a certificate in PEM, and nothing is set to replace it.")
}

func (q forecast) bundleMissing() *Finding {
	return q.unfilled(q.untrusting(func(h *snapshot.Hook) bool { return h.CABundle.Empty() && q.injectionFault(h) == "" }),
		"The caBundle of %s is empty, and nothing is set to fill it.")
}

func (q forecast) bundleStale() *Finding {
	hooks := q.untrusting(func(h *snapshot.Hook) bool { return len(h.CABundle.Certs) > 0 && q.injectionFault(h) == "" })
	if len(hooks) == 0 {
		return nil
	}
	ca := hooks[0].CABundle.Certs[0]
	f := found("The caBundle of %s will not verify the certificate of %s.", briefly(hooks), q.Subject()).
		because("it holds CA %s, valid from %s to %s", ca.Subject, prose.Date(ca.NotBefore), prose.Date(ca.NotAfter))
	switch {
	case q.Chain != nil && backend.SignaturePath(q.Chain[0], q.Chain[1:], hooks[0].CABundle.Certs) != nil:
		return nil // The CA is the right one, and an earlier cause has said what ails it.
	case q.Chain != nil:
		f.because("%s was issued by %s, with another key", q.Origin, q.Chain[0].Issuer).warningIf(q.Secret.Mount == nil)
	case q.selfSigned(q.Certificate()):
		f.because("Certificate %s will sign itself, with a new key", q.Certificate().Name)
	}
	return q.distrust(f, hooks)
}
