package diagnose

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/tenterhook/tenterhook/core/snapshot"
)

// Before a certificate is called missing, or replaced, it matters who provides it.

// openShiftSecret is the Secret that the Service asks OpenShift for, or "".
func (q *inquiry) openShiftSecret() string {
	if q.Service == nil {
		return ""
	}
	return cmp.Or(q.Service.Annotations[snapshot.OpenShiftSecret], q.Service.Annotations[snapshot.OpenShiftSecretAlpha])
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

// sharers lists the backend's workloads and the others that mount its Secret.
func (q *inquiry) sharers() []*snapshot.Workload {
	return snapshot.Filter(q.Namespace.Workloads, func(w *snapshot.Workload) bool {
		return slices.Contains(q.workloads, w) || w.Kind != "Job" && q.store != nil && w.Template.Mount(q.store.Name) != nil
	})
}

// keeper is the workload that issues the certificate and fills the caBundle
// itself, or nil. Wide rights alone are common, so they count only beside a sign
// that no installer wrote the caBundle.
func (q *inquiry) keeper() *snapshot.Workload {
	if q.store == nil || q.openShiftSecret() == q.store.Name || q.issuance() != nil {
		return nil
	}
	injected := slices.ContainsFunc(q.Hooks, func(h *snapshot.Hook) bool { return h.Injector != "" && !installers.MatchString(h.Injector) })
	waiting := !slices.ContainsFunc(q.Hooks, func(h *snapshot.Hook) bool {
		return len(h.CABundle.Certs) > 0 || h.Meta.Annotations[snapshot.InjectFromCertificate] != ""
	})
	if !injected && !waiting && q.store.mount != nil {
		return nil
	}
	for _, w := range q.Namespace.Workloads {
		concerned := slices.Contains(q.sharers(), w) || slices.Contains(w.Template.Mentions, q.store.Name)
		able := w.Rights != nil && w.Rights.Secrets && w.Rights.Registrations || w.Rights == nil && injected && q.job() == nil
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
	issuance, keeper, job := q.issuance(), q.keeper(), q.job()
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
	case keeper != nil:
		f.because("%s keeps its own certificate there", keeper)
	case job != nil:
		f.because("%s makes it, once", job)
	case len(annotated) > 0 && !q.snap.Platform.CertManager:
		f.because("%s expects cert-manager, which is not installed", registrations(annotated))
	}
	return f
}
