package diagnose

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenterhook/tenterhook/core/internal/prose"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
)

// Before a certificate is called missing, or replaced, it matters who provides it.

// strayIssuance is the Certificate that was meant to fill the absent store, and
// fills a Secret that nothing uses; or nil.
func (q *inquiry) strayIssuance() *snapshot.Issuance {
	strays := snapshot.Filter(q.Namespace.Issuances, func(c *snapshot.Issuance) bool {
		return q.Secret.Absent && q.IssuesForHost(c) &&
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

// storedCA is what the store has under its key for the CA.
func (q *inquiry) storedCA() snapshot.Certificates {
	if q.Secret == nil || q.Secret.Entry(q.Secret.CAKey()) == nil {
		return nil
	}
	return q.Secret.Entry(q.Secret.CAKey()).Certs
}

// ownerSpreadsWrongCA reports whether the caBundles are copied from a CA in the
// store that did not sign the certificate. A right one would not last there.
func (q *inquiry) ownerSpreadsWrongCA() bool {
	cas := q.storedCA()
	return len(cas) > 0 && backend.Verify(q.Chain, cas, q.Snapshot.Taken) != nil && slices.ContainsFunc(q.Distrusting, func(h *snapshot.Hook) bool {
		return h.CABundle.Certs.Contains(cas[0]) && (injects(q.Certificate(), h) || q.SelfManager() != nil)
	})
}

// uninjected lists the distrusting hooks whose caBundle nothing keeps, though
// cert-manager could. They would break again when it changes the CA.
func (q *inquiry) uninjected() []*snapshot.Hook {
	if q.Certificate() == nil || backend.Verify(q.Chain, q.storedCA(), q.Snapshot.Taken) != nil {
		return nil
	}
	return snapshot.Filter(q.Distrusting, func(h *snapshot.Hook) bool {
		return whole(q.Hooks, h) && !backend.Injected(h) && h.Applier == "" && !backend.AsksForInjection(h)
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
	hooks := q.HooksVerifying(q.Mounters())
	return q.Snapshot.Platform.CertManager && q.Secret.CertKey == corev1.TLSCertKey && q.Secret.KeyKey == corev1.TLSPrivateKeyKey &&
		!slices.ContainsFunc(hooks, func(h *snapshot.Hook) bool {
			return !whole(hooks, h) && h.Meta.Annotations[snapshot.InjectFromCertificate] == ""
		})
}

// describeProvider adds who should have filled the store.
func (q *inquiry) describeProvider(f *Finding) *Finding {
	issuance, stray, keeper, job := q.Certificate(), q.strayIssuance(), q.SelfManager(), q.Job()
	annotated := snapshot.Filter(q.Hooks, func(h *snapshot.Hook) bool { return h.Meta.Annotations[snapshot.InjectFromCertificate] != "" })
	switch {
	case q.OpenShiftSecret() == q.Secret.Name && !q.Snapshot.Platform.OpenShift:
		f.because("Service %s asks for it with the OpenShift annotation %s, which nothing here acts on", q.Service.Name, snapshot.OpenShiftSecret)
		if hooks := snapshot.Filter(q.Hooks, backend.AsksOpenShift); len(hooks) > 0 {
			f.because("the caBundle of %s waits likewise on %s", prose.Registrations(hooks), snapshot.OpenShiftInject)
		}
	case q.OpenShiftSecret() == q.Secret.Name:
		f.because("OpenShift's service CA should fill it, for Service %s", q.Service.Name)
	case issuance != nil && issuance.NotReady != "":
		f.because("cert-manager should fill it, but Certificate %s is not ready (%s)", issuance.Name, issuance.NotReady)
	case issuance != nil:
		f.because("cert-manager should fill it, for Certificate %s", issuance.Name)
	case stray != nil:
		f.because("Certificate %s is for this Service, but fills Secret %s", stray.Name, stray.Secret)
	case keeper != nil:
		f.because("%s keeps its own certificate there", keeper)
	case q.Secret.Owner != nil:
		f.because("it belongs to %s", q.Secret.Owner)
	case job != nil:
		f.because("%s makes it, once", job)
	case len(annotated) > 0 && !q.Snapshot.Platform.CertManager:
		f.because("%s expects cert-manager, which is not installed", prose.Registrations(annotated))
	}
	return f
}
