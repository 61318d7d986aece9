package replay_test

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/scenarios"
)

// splitPair keeps its private key in a Secret of its own, as no scenario of the catalogue does.
var splitPair = scenarios.Scenario{
	Name: "split-pair",
	Prepare: func(s *scenarios.Stage) error {
		public, private := s.Fixture.Secret, s.Fixture.Secret.DeepCopy()
		private.Name += "-key"
		var sources []corev1.VolumeProjection
		for key, secret := range map[string]*corev1.Secret{corev1.TLSCertKey: public, corev1.TLSPrivateKeyKey: private} {
			secret.Type, secret.Data = corev1.SecretTypeOpaque, map[string][]byte{key: secret.Data[key]}
			sources = append(sources, corev1.VolumeProjection{Secret: &corev1.SecretProjection{
				LocalObjectReference: corev1.LocalObjectReference{Name: secret.Name},
				Items:                []corev1.KeyToPath{{Key: key, Path: key}},
			}})
		}
		s.Fixture.Pod().Volumes[0].VolumeSource = corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: sources}}
		s.Fixture.Extra, s.Fixture.CABundle = append(s.Fixture.Extra, private), nil
		return nil
	},
	Symptoms: []scenarios.Symptom{{Text: "unknown authority"}},
	Cause:    diagnose.CABundleMissing,
}

// wrongPlural misspells a custom resource, whose CRD is not in a bundle.
var wrongPlural = scenarios.Scenario{
	Name: "wrong-plural",
	Prepare: func(s *scenarios.Stage) error {
		hook := &s.Fixture.Validating.Webhooks[0]
		hook.Rules = append(hook.Rules, admissionv1.RuleWithOperations{
			Operations: []admissionv1.OperationType{admissionv1.Create},
			Rule:       admissionv1.Rule{APIGroups: []string{s.Fixture.App.Group}, APIVersions: []string{"v1"}, Resources: []string{"gadgetes"}},
		})
		s.Fixture.Extra = append(s.Fixture.Extra, s.Fixture.App.CRD("Gadget", "v1"))
		return nil
	},
	Cause: diagnose.RulesMatchNothing,
}
