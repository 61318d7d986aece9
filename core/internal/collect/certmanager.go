package collect

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/lists"
)

// CertificateKind is that of a [Certificate].
var CertificateKind = schema.GroupVersionKind{Group: "cert-manager.io", Version: "v1", Kind: "Certificate"}

// Certificate is as much of cert-manager's as bears on hooks.
type Certificate struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		SecretName     string            `json:"secretName"`
		SecretTemplate metav1.ObjectMeta `json:"secretTemplate"`
		DNSNames       []string          `json:"dnsNames"`
		Usages         []string          `json:"usages"`
		IssuerRef      struct {
			Group string `json:"group"`
			Kind  string `json:"kind"`
			Name  string `json:"name"`
		} `json:"issuerRef"`
	} `json:"spec"`
	Status struct {
		RenewalTime metav1.Time        `json:"renewalTime"`
		Conditions  []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

// AddCertificate returns the Certificate as the Snapshot has it.
func (s *Builder) AddCertificate(c *Certificate, source *snapshot.Source) *snapshot.Certificate {
	kept := &snapshot.Certificate{
		Meta: metaOf(c, source), Owner: ownerOf(c), Secret: c.Spec.SecretName, DNSNames: c.Spec.DNSNames, Renewal: c.Status.RenewalTime.UTC(),
	}
	if ready := meta.FindStatusCondition(c.Status.Conditions, "Ready"); ready != nil && ready.Status == metav1.ConditionFalse {
		kept.NotReady = ready.Reason
	}
	s.within(c.Namespace, func(n *snapshot.Namespace) { lists.Insert(&n.Certificates, kept) })
	return kept
}
