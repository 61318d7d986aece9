package manifest

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenterhook/tenterhook/core/internal/collect"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
)

var certManager = collect.CertificateKind.Group

type issuer struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		SelfSigned *struct{} `json:"selfSigned"`
		CA         struct {
			SecretName string `json:"secretName"`
		} `json:"ca"`
	} `json:"spec"`
}

// addCertificate adds a Certificate, who signs it, and the Secret that it will fill. The
// issuers are by NAMESPACE/NAME.
func addCertificate(snap *collect.Builder, c *collect.Certificate, source *snapshot.Source, issuers map[string]*issuer) {
	secret := snap.Secret(c.Namespace, c.Spec.SecretName)
	snap.Expect(secret, &snapshot.Owner{Kind: collect.CertificateKind.Kind, Name: c.Name}, source, c.Spec.DNSNames, backend.ProviderKeys...)
	if allowed := c.Spec.SecretTemplate.Annotations[snapshot.AllowInjection]; allowed != "" {
		secret.Annotations = map[string]string{snapshot.AllowInjection: allowed}
	}
	kept := snap.AddCertificate(c, source)
	usages := c.Spec.Usages
	kept.ClientOnly = slices.Contains(usages, "client auth") && !slices.Contains(usages, "server auth") && !slices.Contains(usages, "any")
	ref, namespace := c.Spec.IssuerRef, c.Namespace
	if ref.Kind == "ClusterIssuer" {
		namespace = ""
	}
	switch found := issuers[namespace+"/"+ref.Name]; {
	case cmp.Or(ref.Group, certManager) != certManager:
	case found != nil:
		// A ClusterIssuer's Secret is in cert-manager's own namespace.
		if kept.SelfSigned = found.Spec.SelfSigned != nil; namespace != "" {
			kept.CASecret = found.Spec.CA.SecretName
		}
	case namespace != "":
		kept.NotReady = "its Issuer " + ref.Name + " is not in the manifests"
	case issuers[c.Namespace+"/"+ref.Name] != nil:
		kept.NotReady = "it asks for a ClusterIssuer " + ref.Name + ", and the manifests have an Issuer of that name"
	}
}
