package remedy

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
)

// suitsCertManager reports whether cert-manager could take over the Secret and the
// caBundles.
func (r Planner) suitsCertManager() bool {
	hooks := r.HooksVerifying(r.Mounters())
	return r.Snapshot.Platform.CertManager && r.Secret.CertKey == corev1.TLSCertKey && r.Secret.KeyKey == corev1.TLSPrivateKeyKey &&
		!slices.ContainsFunc(hooks, func(h *snapshot.Hook) bool {
			return !backend.WholeRegistration(hooks, h) && h.Meta.Annotations[snapshot.InjectFromCertificate] == ""
		})
}

func certificateObject(kind string, meta snapshot.Meta) plan.Object {
	return objectOf("cert-manager.io/v1", kind, meta)
}

func (r Planner) reissueByCertManager(certificate *snapshot.Certificate) plan.Plan {
	if r.IssuesForHost(certificate) {
		if certificate.NotReady != "" || r.Secret.Absent {
			return ByHand("see why Certificate %s is not ready: kubectl describe certificate %s -n %s", certificate.Name, certificate.Name, certificate.Namespace)
		}
		return either(r.reissueByDeleting(), r.reissueByEmptying())
	}
	var c changes
	edit := plan.Edit{Path: plan.Field("spec", "dnsNames"), To: append(slices.Clone(certificate.DNSNames), r.Host)}
	if len(certificate.DNSNames) > 0 {
		edit.From = certificate.DNSNames
	}
	c.patch(certificateObject("Certificate", certificate.Meta), edit)
	p := r.thenRestart(c, fmt.Sprintf("add %s to the dnsNames of Certificate %s", r.Host, certificate.Name))
	p.Lasting = Lasting(certificate.Meta)
	return p
}

// redirect has a Certificate fill the Secret that the pods wait for.
func (r Planner) redirect(certificate *snapshot.Certificate) plan.Plan {
	var c changes
	c.patch(certificateObject("Certificate", certificate.Meta), replace(plan.Field("spec", "secretName"), certificate.Secret, r.Secret.Name))
	p := r.thenRestart(c, fmt.Sprintf("set the secretName of Certificate %s to %s", certificate.Name, r.Secret.Name))
	p.Lasting = Lasting(certificate.Meta)
	return p
}

// handToCertManager gives an ownerless certificate an owner that renews it.
func (r Planner) handToCertManager() plan.Plan {
	s, workloads := r.Secret, r.Mounters()
	meta := snapshot.Meta{Namespace: s.Namespace, Name: s.Name}
	for lists.LookUp(r.Snapshot.Namespace(meta.Namespace).Certificates, meta.Name) != nil {
		meta.Name += "-2"
	}
	issuer := snapshot.Meta{Namespace: meta.Namespace, Name: meta.Name + "-self-signed"}
	var c changes
	c.write(plan.Create, certificateObject("Issuer", issuer), plan.Edit{Path: plan.Field("spec", "selfSigned"), To: map[string]any{}})
	c.write(plan.Create, certificateObject("Certificate", meta), plan.Edit{Path: plan.Field("spec"), To: map[string]any{
		"secretName": s.Name,
		"commonName": r.Ref.Name,
		"dnsNames":   r.hostsFor(s),
		"issuerRef":  map[string]any{"kind": "Issuer", "name": issuer.Name},
		// A key that is kept stops the issue if it is of another algorithm.
		"privateKey": map[string]any{"rotationPolicy": "Always"},
	}})
	injectFrom(&c, r.HooksVerifying(workloads), meta)
	p := r.thenRestart(c, fmt.Sprintf("have cert-manager fill Secret %s and the caBundle,", s.Name))
	p.Lasting = cmp.Or(Lasting(r.Hooks[0].Meta), "add the Issuer, the Certificate and the annotation to the manifests")
	return p
}
