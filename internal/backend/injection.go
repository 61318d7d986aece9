package backend

import (
	"fmt"
	"strings"

	"github.com/tenterhook/tenterhook/core/snapshot"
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
	certificate, secret := namespace.Certificate(name), namespace.Secret(name)
	complaint := ""
	switch {
	case ref == "" && AsksOpenShift(hook) && !f.Snapshot.Platform.OpenShift:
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
	case !f.Snapshot.Platform.CertManager:
		complaint = "and cert-manager is not installed"
	case certificate == nil && namespace.CertificatesKnown:
		complaint = "and there is no such Certificate"
	case certificate != nil && f.Certificate() != nil && certificate != f.Certificate():
		complaint = "but Certificate " + f.Certificate().Name + " fills the backend's Secret"
	default:
		return ""
	}
	return fmt.Sprintf("%s names %s, %s", annotation, ref, complaint)
}
