package diagnose

import (
	"cmp"
	"crypto/x509"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenterhook/tenterhook/core/snapshot"
)

// Before a certificate is called missing, or replaced, it matters who provides it.

// openShiftSecret is the Secret that the Service asks OpenShift for, or "".
func (q *inquiry) openShiftSecret() string {
	if q.Service == nil {
		return ""
	}
	return q.Service.OpenShiftSecret()
}

func wantsOpenShiftCA(hook *snapshot.Hook) bool {
	return cmp.Or(hook.Meta.Annotations[snapshot.OpenShiftInject], hook.Meta.Annotations[snapshot.OpenShiftInjectAlpha]) == "true"
}

// issuance is the cert-manager Certificate that fills the store, or nil.
func (q *inquiry) issuance() *snapshot.Issuance {
	i := slices.IndexFunc(q.Namespace.Issuances, func(c *snapshot.Issuance) bool { return q.store != nil && c.Secret == q.store.Name })
	if i < 0 {
		return nil
	}
	return q.Namespace.Issuances[i]
}

// issuesOurs reports whether a cert-manager Certificate is for the backend's name.
func (q *inquiry) issuesOurs(issuance *snapshot.Issuance) bool {
	return q.forUs(&x509.Certificate{DNSNames: issuance.DNSNames})
}

// strayIssuance is the Certificate that was meant to fill the absent store, and
// fills a Secret that nothing uses; or nil.
func (q *inquiry) strayIssuance() *snapshot.Issuance {
	strays := snapshot.Filter(q.Namespace.Issuances, func(c *snapshot.Issuance) bool {
		return q.store.Absent && q.issuesOurs(c) &&
			slices.ContainsFunc(q.Hooks, func(h *snapshot.Hook) bool { return injects(c, h) }) &&
			!slices.ContainsFunc(q.Namespace.Workloads, func(w *snapshot.Workload) bool { return w.Template.Uses(c.Secret) })
	})
	if len(strays) != 1 {
		return nil
	}
	return strays[0]
}

// injects reports whether a hook asks for the CA of a Certificate.
func injects(c *snapshot.Issuance, hook *snapshot.Hook) bool {
	return c != nil && hook.Meta.Annotations[snapshot.InjectFromCertificate] == c.Namespace+"/"+c.Name
}

// keptBundle reports whether a controller wrote the hook's caBundle.
func keptBundle(hook *snapshot.Hook) bool {
	return hook.Injector != "" && !installers.MatchString(hook.Injector)
}

// storedCA is what the store has under its key for the CA.
func (q *inquiry) storedCA() snapshot.Certificates {
	if q.store == nil || q.store.Entry(q.store.caKey()) == nil {
		return nil
	}
	return q.store.Entry(q.store.caKey()).Certs
}

// ownerSpreadsWrongCA reports whether the caBundles are copied from a CA in the
// store that did not sign the certificate. A right one would not last there.
func (q *inquiry) ownerSpreadsWrongCA() bool {
	cas := q.storedCA()
	return len(cas) > 0 && verify(q.chain, cas, q.snap.Taken) != nil && slices.ContainsFunc(q.distrusting, func(h *snapshot.Hook) bool {
		return h.CABundle.Certs.Contains(cas[0]) && (injects(q.issuance(), h) || q.keeper() != nil)
	})
}

// uninjected lists the distrusting hooks whose caBundle nothing keeps, though
// cert-manager could. They would break again when it changes the CA.
func (q *inquiry) uninjected() []*snapshot.Hook {
	if q.issuance() == nil || verify(q.chain, q.storedCA(), q.snap.Taken) != nil {
		return nil
	}
	return snapshot.Filter(q.distrusting, func(h *snapshot.Hook) bool {
		asks := h.Meta.Annotations
		return whole(q.Hooks, h) && !keptBundle(h) && cmp.Or(asks[snapshot.InjectFromCertificate], asks[snapshot.InjectFromSecret], asks[snapshot.InjectAPIServerCA]) == ""
	})
}

// whole reports whether all the hooks of a hook's registration are among some. A
// deletion or an injector acts on every one, other backends' too.
func whole(some []*snapshot.Hook, hook *snapshot.Hook) bool {
	beside := snapshot.Filter(some, func(h *snapshot.Hook) bool { return h.Kind == hook.Kind && h.Object == hook.Object })
	return hook.Admission == nil || len(beside) > hook.Admission.Peers
}

// suitsCertManager reports whether cert-manager could take over the store and the
// caBundles.
func (q *inquiry) suitsCertManager() bool {
	hooks := q.certified(q.sharers())
	return q.snap.Platform.CertManager && q.store.certKey == corev1.TLSCertKey && q.store.keyKey == corev1.TLSPrivateKeyKey &&
		!slices.ContainsFunc(hooks, func(h *snapshot.Hook) bool {
			return !whole(hooks, h) && h.Meta.Annotations[snapshot.InjectFromCertificate] == ""
		})
}

// sharers lists the workloads that mount the backend's Secret, or the backend's own
// where it is not mounted.
func (q *inquiry) sharers() []*snapshot.Workload {
	return snapshot.Filter(q.Namespace.Workloads, func(w *snapshot.Workload) bool {
		return slices.Contains(q.workloads, w) && (q.store == nil || q.store.mount == nil) ||
			w.Kind != "Job" && q.store != nil && w.Template.Mount(q.store.Name) != nil
	})
}

// keeper is the workload that issues the certificate and fills the caBundle
// itself, or nil. Wide rights alone are common, so they count only beside a sign
// that no installer wrote the caBundle.
func (q *inquiry) keeper() *snapshot.Workload {
	if q.store == nil || q.openShiftSecret() == q.store.Name || q.issuance() != nil {
		return nil
	}
	injected := slices.ContainsFunc(q.Hooks, keptBundle)
	waiting := !slices.ContainsFunc(q.Hooks, func(h *snapshot.Hook) bool {
		return len(h.CABundle.Certs) > 0 || h.Meta.Annotations[snapshot.InjectFromCertificate] != ""
	})
	if !injected && !waiting && q.store.mount != nil {
		return nil
	}
	sharers, unaided := q.sharers(), injected && q.job() == nil
	for _, w := range q.Namespace.Workloads {
		concerned := slices.Contains(sharers, w) || slices.Contains(w.Template.Mentions, q.store.Name)
		able := w.Rights != nil && w.Rights.Secrets && w.Rights.Registrations || w.Rights == nil && unaided
		if w.Kind != "Job" && concerned && able {
			return w
		}
	}
	return nil
}

// installers are the field managers of tools that people run, which will not come
// back to reissue anything.
var installers = regexp.MustCompile(`(?i)^(kubectl|helm|argocd|kustomize|terraform|tenterhook|before-first-apply)`)

// job is the Job that makes the store, or nil.
func (q *inquiry) job() *snapshot.Workload {
	for _, w := range q.Namespace.Workloads {
		if w.Kind == "Job" && q.store != nil && slices.Contains(w.Template.Mentions, q.store.Name) {
			return w
		}
	}
	return nil
}

// describeProvider adds who should have filled the store.
func (q *inquiry) describeProvider(f *Finding) *Finding {
	issuance, stray, keeper, job := q.issuance(), q.strayIssuance(), q.keeper(), q.job()
	annotated := snapshot.Filter(q.Hooks, func(h *snapshot.Hook) bool { return h.Meta.Annotations[snapshot.InjectFromCertificate] != "" })
	switch {
	case q.openShiftSecret() == q.store.Name && !q.snap.Platform.OpenShift:
		f.because("Service %s asks for it with the OpenShift annotation %s, which nothing here acts on", q.Service.Name, snapshot.OpenShiftSecret)
		if hooks := snapshot.Filter(q.Hooks, wantsOpenShiftCA); len(hooks) > 0 {
			f.because("the caBundle of %s waits likewise on %s", registrations(hooks), snapshot.OpenShiftInject)
		}
	case q.openShiftSecret() == q.store.Name:
		f.because("OpenShift's service CA should fill it, for Service %s", q.Service.Name)
	case issuance != nil && issuance.NotReady != "":
		f.because("cert-manager should fill it, but Certificate %s is not ready (%s)", issuance.Name, issuance.NotReady)
	case issuance != nil:
		f.because("cert-manager should fill it, for Certificate %s", issuance.Name)
	case stray != nil:
		f.because("Certificate %s is for this Service, but fills Secret %s", stray.Name, stray.Secret)
	case keeper != nil:
		f.because("%s keeps its own certificate there", keeper)
	case job != nil:
		f.because("%s makes it, once", job)
	case len(annotated) > 0 && !q.snap.Platform.CertManager:
		f.because("%s expects cert-manager, which is not installed", registrations(annotated))
	}
	return f
}
