package scenarios

import "github.com/tenterhook/tenterhook/core/diagnose"

// InjectionPointsNowhere is a kustomize variable that was never replaced.
var InjectionPointsNowhere = Scenario{
	Name:    "injection-points-nowhere",
	Summary: "The cert-manager annotation names a Certificate that does not exist",
	Labels:  []string{Trust},

	Prepare: func(s *Stage) error {
		s.Fixture.Validating.Annotations = map[string]string{"cert-manager.io/inject-ca-from": "CERTIFICATE_NAMESPACE/CERTIFICATE_NAME"}
		s.Fixture.CABundle = nil
		return nil
	},

	Symptoms: []Symptom{unknownAuthority},

	Cause:    diagnose.CAInjectionBroken,
	Mentions: []string{"cert-manager.io/inject-ca-from", "CERTIFICATE_NAMESPACE/CERTIFICATE_NAME"},
}
