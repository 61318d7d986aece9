package backend

import (
	"crypto/x509"
	"regexp"
	"slices"

	"github.com/tenterhook/tenterhook/core/snapshot"
)

// OpenShiftSecret is the Secret that the Service asks OpenShift for, or "".
func (f *Facts) OpenShiftSecret() string {
	if f.Service == nil {
		return ""
	}
	return f.Service.OpenShiftSecret()
}

// Certificate is the cert-manager Certificate that fills the serving Secret, or nil.
func (f *Facts) Certificate() *snapshot.Issuance {
	i := slices.IndexFunc(f.Namespace.Issuances, func(c *snapshot.Issuance) bool { return f.Secret != nil && c.Secret == f.Secret.Name })
	if i < 0 {
		return nil
	}
	return f.Namespace.Issuances[i]
}

// IssuesForHost reports whether a cert-manager Certificate is for the backend's name.
func (f *Facts) IssuesForHost(issuance *snapshot.Issuance) bool {
	return f.ForHost(&x509.Certificate{DNSNames: issuance.DNSNames})
}

// Injected reports whether a controller wrote the hook's caBundle.
func Injected(hook *snapshot.Hook) bool {
	return hook.Injector != "" && !installers.MatchString(hook.Injector)
}

// Mounters lists the workloads that mount the backend's Secret, or the backend's own
// where it is not mounted.
func (f *Facts) Mounters() []*snapshot.Workload {
	return snapshot.Filter(f.Namespace.Workloads, func(w *snapshot.Workload) bool {
		return slices.Contains(f.Workloads, w) && (f.Secret == nil || f.Secret.Mount == nil) ||
			w.Kind != "Job" && f.Secret != nil && w.Template.Mount(f.Secret.Name) != nil
	})
}

// SelfManager is the workload that issues the certificate and fills the caBundle
// itself, or nil. Wide rights alone are common, so they count only beside a sign
// that no installer wrote the caBundle.
func (f *Facts) SelfManager() *snapshot.Workload {
	if f.Secret == nil || f.OpenShiftSecret() == f.Secret.Name || f.Certificate() != nil {
		return nil
	}
	injected := slices.ContainsFunc(f.Hooks, Injected)
	waiting := !slices.ContainsFunc(f.Hooks, func(h *snapshot.Hook) bool {
		return len(h.CABundle.Certs) > 0 || h.Meta.Annotations[snapshot.InjectFromCertificate] != ""
	})
	if !injected && !waiting && f.Secret.Mount != nil {
		return nil
	}
	sharers, unaided := f.Mounters(), injected && f.Job() == nil
	for _, w := range f.Namespace.Workloads {
		concerned := slices.Contains(sharers, w) || slices.Contains(w.Template.Mentions, f.Secret.Name)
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

// Job is the Job that makes the serving Secret, or nil.
func (f *Facts) Job() *snapshot.Workload {
	for _, w := range f.Namespace.Workloads {
		if w.Kind == "Job" && f.Secret != nil && slices.Contains(w.Template.Mentions, f.Secret.Name) {
			return w
		}
	}
	return nil
}
