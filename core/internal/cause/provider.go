package cause

import (
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/prose"
)

// Before a certificate is called missing, or replaced, it matters who provides it.

// describeProvider adds who should have filled the store.
func (q *input) describeProvider(f *Finding) *Finding {
	certificate, stray, keeper, job := q.Certificate(), q.StrayCertificate(), q.SelfManager(), q.Job()
	annotated := lists.Filter(q.Hooks, func(h *snapshot.Hook) bool { return h.Meta.Annotations[snapshot.InjectFromCertificate] != "" })
	switch {
	case q.OpenShiftSecret() == q.Secret.Name && !q.Snapshot.Platform.OpenShift:
		f.because("Service %s asks for it with the OpenShift annotation %s, which nothing here acts on", q.Service.Name, snapshot.OpenShiftSecret)
		if hooks := lists.Filter(q.Hooks, backend.AsksOpenShift); len(hooks) > 0 {
			f.because("the caBundle of %s waits likewise on %s", prose.Registrations(hooks), snapshot.OpenShiftInject)
		}
	case q.OpenShiftSecret() == q.Secret.Name:
		f.because("OpenShift's service CA should fill it, for Service %s", q.Service.Name)
	case certificate != nil && certificate.NotReady != "":
		f.because("cert-manager should fill it, but Certificate %s is not ready (%s)", certificate.Name, certificate.NotReady)
	case certificate != nil:
		f.because("cert-manager should fill it, for Certificate %s", certificate.Name)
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
