package scenarios

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/pki"
)

// IntermediateNotServed reads like a stale caBundle, though the caBundle holds the
// right root. Compare [IntermediateServed].
var IntermediateNotServed = Scenario{
	Name:    "intermediate-not-served",
	Summary: "The server presents its certificate without the intermediate that signed it",
	Labels:  []string{Certificate},

	Prepare: func(s *Stage) error {
		f := s.Fixture
		intermediate, err := pki.Issue(pki.Authority("issuing-ca"), f.CA)
		if err != nil {
			return err
		}
		f.Extra = append(f.Extra, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: f.App.Namespace, Name: "issuing-ca"},
			Type:       corev1.SecretTypeTLS,
			Data:       map[string][]byte{corev1.TLSCertKey: intermediate.CertPEM, corev1.TLSPrivateKeyKey: intermediate.KeyPEM},
		})
		return f.Issue(f.Template(), intermediate)
	},

	Symptoms: []Symptom{unknownAuthority},

	Cause:    diagnose.ChainIncomplete,
	Mentions: []string{"issuing-ca"},
}
