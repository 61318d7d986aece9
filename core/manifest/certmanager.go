package manifest

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenterhook/tenterhook/core/snapshot"
)

const certManager = "cert-manager.io"

type certificate struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		SecretName     string            `json:"secretName"`
		SecretTemplate metav1.ObjectMeta `json:"secretTemplate"`
		DNSNames       []string          `json:"dnsNames"`
		IssuerRef      struct {
			Group string `json:"group"`
			Kind  string `json:"kind"`
			Name  string `json:"name"`
		} `json:"issuerRef"`
	} `json:"spec"`
}

type issuer struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		SelfSigned *struct{} `json:"selfSigned"`
		CA         struct {
			SecretName string `json:"secretName"`
		} `json:"ca"`
	} `json:"spec"`
}

// kept is the Certificate as a Snapshot has it. The issuers are by NAMESPACE/NAME.
func (c *certificate) kept(source *snapshot.Source, issuers map[string]*issuer) *snapshot.Certificate {
	kept := &snapshot.Certificate{
		Meta: snapshot.Meta{Namespace: c.Namespace, Name: c.Name, Source: source}, Secret: c.Spec.SecretName, DNSNames: c.Spec.DNSNames,
	}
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
	}
	return kept
}
