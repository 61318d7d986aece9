package backend

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"regexp"
	"slices"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/podspec"
)

// ProviderKind is a convention by which a certificate is provided.
type ProviderKind int

// The kinds of provider.
const (
	// NoProvider means that an installer or a Job made the certificate, once.
	NoProvider ProviderKind = iota
	// OtherOwner is a controller whose ways we do not know.
	OtherOwner
	CertManager
	OpenShift
	OLM
	// SelfManaged means that a program of the product issues it.
	SelfManaged
)

// Provider is who keeps the serving Secret.
type Provider struct {
	Kind ProviderKind
	// Name is for a sentence, as in "ExternalSecret origin".
	Name string
	// Certainty is how sure it is that the provider has written the Secret, or will.
	Certainty Certainty
}

// Renews reports whether the provider is known to issue a new certificate when the
// old one is gone.
func (p Provider) Renews() bool { return p.Kind > OtherOwner }

// Provider works out who keeps the serving Secret.
func (f *Facts) Provider() Provider {
	s := f.Secret
	switch {
	case s == nil:
	case f.Certificate() != nil:
		return Provider{CertManager, "cert-manager", Proven}
	case f.Snapshot.Platform.OpenShift && f.OpenShiftSecret() == s.Name:
		return Provider{OpenShift, "OpenShift", Proven}
	case s.Owner != nil && s.Owner.Kind == "ClusterServiceVersion":
		return Provider{OLM, "OLM", Proven}
	case f.Snapshot.InFiles && !s.Expected && (s.Owner == nil || !s.Absent):
		return f.writer
	case f.SelfManager() != nil:
		return Provider{SelfManaged, f.SelfManager().String(), Proven}
	case s.Owner != nil:
		return Provider{OtherOwner, s.Owner.String(), Proven}
	}
	return Provider{}
}

// MakesOwnSecret reports whether a self-managing program creates its Secret, as
// opposed to filling one that was installed empty. The first sort makes a deleted
// Secret again and may crash on an empty one; the second waits for an empty one.
func (f *Facts) MakesOwnSecret() bool {
	return slices.ContainsFunc(f.Hooks, func(h *snapshot.Hook) bool {
		program := cmp.Or(h.Injector, h.Creator)
		if program == "" || installers.MatchString(program) {
			return false
		}
		return program == f.Secret.Creator || f.Secret.Absent && h.Injector == "" && len(h.CABundle.Certs) > 0
	})
}

// OpenShiftSecret is the Secret that the Service asks OpenShift for, or "".
func (f *Facts) OpenShiftSecret() string {
	if f.Service == nil {
		return ""
	}
	return OpenShiftSecretOf(f.Service)
}

// Certificate is the cert-manager Certificate that fills the serving Secret, or nil.
func (f *Facts) Certificate() *snapshot.Certificate {
	if f.Secret == nil {
		return nil
	}
	return CertificateFor(f.Namespace, f.Secret.Name)
}

// IssuesForHost reports whether a cert-manager Certificate is for the backend's name.
func (f *Facts) IssuesForHost(certificate *snapshot.Certificate) bool {
	return f.ForHost(&x509.Certificate{DNSNames: certificate.DNSNames})
}

// Injected reports whether a controller wrote the hook's caBundle.
func Injected(hook *snapshot.Hook) bool {
	return hook.Injector != "" && !installers.MatchString(hook.Injector)
}

// Mounters lists those of the backend's own workloads that load the serving Secret.
func (f *Facts) Mounters() []*snapshot.Workload {
	return lists.Filter(f.OwnWorkloads(), func(w *snapshot.Workload) bool {
		if f.Secret == nil || f.Secret.Mount == nil {
			return true
		}
		mount := podspec.MountOf(&w.Template, f.Secret.Name)
		return mount != nil && (w == f.Workloads[0] || len(mount.Keys) == 0 || slices.Contains(mount.Keys, f.Secret.CertKey))
	})
}

// SelfManager is the workload that issues the certificate and fills the caBundle
// itself, or nil. Wide rights alone are common, so they count only beside a sign
// that no installer wrote the caBundle.
func (f *Facts) SelfManager() *snapshot.Workload {
	if f.Secret == nil || f.OpenShiftSecret() == f.Secret.Name || f.Certificate() != nil {
		return nil
	}
	if owner := f.Secret.Owner; owner != nil {
		return lists.LookUp(f.Namespace.Workloads, owner.Kind+"/"+owner.Name)
	}
	injected := slices.ContainsFunc(f.Hooks, Injected)
	waiting := !slices.ContainsFunc(f.Hooks, func(h *snapshot.Hook) bool {
		return len(h.CABundle.Certs) > 0 || h.Meta.Annotations[snapshot.InjectFromCertificate] != ""
	})
	if !injected && !waiting && f.Secret.Mount != nil {
		return nil
	}
	sharers, unaided := f.Mounters(), injected && f.Job() == nil
	var manager *snapshot.Workload
	for _, w := range f.Namespace.Workloads {
		names := slices.Contains(w.Template.Mentions, f.Secret.Name)
		concerned := slices.Contains(sharers, w) || podspec.UsesSecret(&w.Template, f.Secret.Name) && (w.Rights != nil || names)
		able := w.Rights != nil && w.Rights.Secrets && w.Rights.Registrations || w.Rights == nil && unaided
		switch {
		case w.Kind == "Job" || !concerned || !able:
		case names:
			// Of several that share an account, only the writer has to be told the name.
			return w
		default:
			manager = cmp.Or(manager, w)
		}
	}
	return manager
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

// Renewal says how a person gets a new certificate into the serving Secret.
func (f *Facts) Renewal() string {
	s := f.Secret
	switch provider := f.Provider(); provider.Kind {
	case CertManager:
		return fmt.Sprintf("have cert-manager issue it again: cmctl renew %s -n %s", f.Certificate().Name, s.Namespace)
	case OpenShift, OLM:
		return fmt.Sprintf("have %s issue it again: kubectl delete secret %s -n %s", provider.Name, s.Name, s.Namespace)
	case SelfManaged:
		return fmt.Sprintf("read in the log of %s why it has not put a good certificate into Secret %s", provider.Name, s.Name)
	case OtherOwner:
		return fmt.Sprintf("have %s put a new certificate for %s into Secret %s, and run fix again", provider.Name, f.Host, s.Name)
	}
	return fmt.Sprintf("put a new certificate for %s into Secret %s, and run fix again", f.Host, s.Name)
}

// AsksForInjection reports whether a hook's registration is annotated for cert-manager
// or OpenShift to write its caBundle.
func AsksForInjection(hook *snapshot.Hook) bool {
	asks := hook.Meta.Annotations
	return cmp.Or(asks[snapshot.InjectFromCertificate], asks[snapshot.InjectFromSecret]) != "" || asks[snapshot.InjectAPIServerCA] == "true" || AsksOpenShift(hook)
}

// AsksOpenShift reports whether a hook asks OpenShift for its caBundle.
func AsksOpenShift(hook *snapshot.Hook) bool {
	return cmp.Or(hook.Meta.Annotations[snapshot.OpenShiftInject], hook.Meta.Annotations[snapshot.OpenShiftInjectAlpha]) == "true"
}

// StrayCertificate is the Certificate that was meant to fill the absent Secret, and
// fills a Secret that nothing uses; or nil.
func (f *Facts) StrayCertificate() *snapshot.Certificate {
	strays := lists.Filter(f.Namespace.Certificates, func(c *snapshot.Certificate) bool {
		return (f.Secret.Absent || f.Snapshot.InFiles && len(f.Secret.Entries) == 0) && f.IssuesForHost(c) &&
			slices.ContainsFunc(f.Hooks, func(h *snapshot.Hook) bool { return Injects(c, h) }) &&
			!slices.ContainsFunc(f.Namespace.Workloads, func(w *snapshot.Workload) bool { return podspec.UsesSecret(&w.Template, c.Secret) })
	})
	if len(strays) != 1 {
		return nil
	}
	return strays[0]
}

// Injects reports whether a hook asks for the CA of a Certificate.
func Injects(c *snapshot.Certificate, hook *snapshot.Hook) bool {
	return c != nil && hook.Meta.Annotations[snapshot.InjectFromCertificate] == c.Namespace+"/"+c.Name
}

// CertificateFor returns the cert-manager Certificate that fills a Secret, or nil.
func CertificateFor(n *snapshot.Namespace, secret string) *snapshot.Certificate {
	if i := slices.IndexFunc(n.Certificates, func(c *snapshot.Certificate) bool { return c.Secret == secret }); i >= 0 {
		return n.Certificates[i]
	}
	return nil
}

// OpenShiftSecretOf is the Secret that a Service asks OpenShift for, or "".
func OpenShiftSecretOf(s *snapshot.Service) string {
	return cmp.Or(s.Annotations[snapshot.OpenShiftSecret], s.Annotations[snapshot.OpenShiftSecretAlpha])
}
