package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/fixtures"
)

// MissingCertSecret is a report against KubeVirt's ssp-operator. Its release
// leaves the Secret and the caBundle to OpenShift's service CA, so on any other
// cluster the pod never starts.
var MissingCertSecret = Scenario{
	Name:    "missing-cert-secret",
	Summary: "A release expects OpenShift to make its certificate, on a cluster that is not OpenShift",
	Labels:  []string{Reported, Certificate},

	Fixture: fixtures.App{Namespace: "kubevirt", Name: "ssp-operator", Service: "ssp-webhook-service", Secret: "ssp-webhook-server-cert"},
	Prepare: func(s *Stage) error {
		f := s.Fixture
		f.Service.Annotations = map[string]string{"service.beta.openshift.io/serving-cert-secret-name": f.App.Secret}
		f.Validating.Annotations = map[string]string{"service.beta.openshift.io/inject-cabundle": "true"}
		f.Secret, f.CABundle = nil, nil
		return nil
	},
	Stuck: true,

	Symptoms: []Symptom{secretNotMounted, connectionRefused},

	Cause:    diagnose.CertSecretMissing,
	Mentions: []string{"{secret}", "service.beta.openshift.io/serving-cert-secret-name"},
}
