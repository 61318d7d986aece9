package backend

import (
	"fmt"
	"strings"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/lists"
)

// BrokenInjection says why a hook's injection annotation does nothing, or is "".
func (f *Facts) BrokenInjection(hook *snapshot.Hook) string {
	annotation := snapshot.InjectFromCertificate
	if hook.Meta.Annotations[annotation] == "" {
		annotation = snapshot.InjectFromSecret
	}
	ref := hook.Meta.Annotations[annotation]
	in, name, _ := strings.Cut(ref, "/")
	namespace := f.Snapshot.Namespace(in)
	certificate, secret := lists.LookUp(namespace.Certificates, name), namespace.Secret(name)
	complaint := ""
	switch {
	case AsksOpenShift(hook) && f.Snapshot.Platform.OpenShift:
		return ""
	case ref == "" && AsksOpenShift(hook):
		return "the OpenShift annotation " + snapshot.OpenShiftInject + " asks for it, and nothing here acts on that"
	case ref == "":
		return ""
	case name == "" || in == "":
		complaint = "which is not of the form NAMESPACE/NAME"
	case annotation == snapshot.InjectFromSecret:
		switch {
		case secret != nil && secret.RefusesInjection:
			complaint = "which lacks the annotation " + snapshot.AllowInjection
		case f.Snapshot.InFiles && f.Ref != nil && f.Snapshot.Namespaces[in] == nil:
			complaint = "and the release has nothing in that namespace"
		// Whether a Secret of the manifests will be provided is another question.
		case secret != nil && secret.Absent && !f.Snapshot.InFiles:
			complaint = "and there is no such Secret"
		default:
			return ""
		}
	case !f.Snapshot.Platform.CertManager:
		complaint = "and cert-manager is not installed"
	case certificate == nil && namespace.CertificatesKnown:
		complaint = "and there is no such Certificate"
	case certificate != nil && f.Certificate() != nil && certificate != f.Certificate() && !f.mayShareCA(certificate):
		complaint = "but Certificate " + f.Certificate().Name + " fills the backend's Secret"
	default:
		return ""
	}
	return fmt.Sprintf("%s names %s, %s", annotation, ref, complaint)
}

// mayShareCA reports whether another Certificate of the manifests may have the CA of
// the backend's. In a cluster, the certificates themselves tell.
func (f *Facts) mayShareCA(other *snapshot.Certificate) bool {
	c := f.Certificate()
	if !f.Snapshot.InFiles || c.SelfSigned || !other.SelfSigned {
		return f.Snapshot.InFiles && !c.SelfSigned
	}
	// One that signs itself is a new root, so the backend's issuers have to lead to it.
	for range maxFollowed {
		if c == nil || c.SelfSigned {
			return c == other
		}
		if c.CASecret == "" {
			break
		}
		c = CertificateFor(f.Snapshot.Namespace(c.Namespace), c.CASecret)
	}
	return true
}

// Injection is how sure it is that something will write the caBundle of a hook in the
// manifests, or that it needs none.
func (f *Facts) Injection(hook *snapshot.Hook) Certainty {
	switch {
	case !f.Snapshot.InFiles:
		return Unknown
	case AsksForInjection(hook) && f.BrokenInjection(hook) == "",
		hook.Owner != nil && hook.Owner.Kind == "ClusterServiceVersion",
		hook.Service != nil && *hook.Service == snapshot.APIServer:
		return Proven
	}
	return f.SelfRegistered(hook)
}
