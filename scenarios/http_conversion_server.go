package scenarios

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/fixtures"
)

// HTTPConversionServer is from a report against redis-operator. The chart makes
// no certificate and mounts the Secret as optional, so the operator starts, and
// what answers on the converter's port is plain HTTP.
var HTTPConversionServer = Scenario{
	Name:    "http-conversion-server",
	Summary: "A converter that has no certificate falls back to plain HTTP",
	Labels:  []string{Reported, Protocol, Conversion},

	Fixture: fixtures.App{
		Namespace: "redis-operator", Name: "redis-operator", Service: "webhook-service", Secret: "webhook-server-cert",
		Hooks: fixtures.Conversion, Kinds: []string{"Redis"},
		Args: []string{"--http-without-cert"},
	},
	Prepare: func(s *Stage) error {
		s.Fixture.Secret, s.Fixture.CABundle = nil, nil
		if volume := s.Fixture.Pod().Volumes[0]; volume.Projected != nil {
			volume.Projected.Sources[0].Secret.Optional = new(true)
		} else {
			volume.Secret.Optional = new(true)
		}
		// Mounted by subPath, an absent file would turn into a directory.
		s.Fixture.Container().VolumeMounts = []corev1.VolumeMount{{Name: s.Fixture.Pod().Volumes[0].Name, MountPath: s.Fixture.App.CertDir}}
		return nil
	},

	Symptoms: []Symptom{{
		ID:   symptom.HTTPResponse,
		Text: "conversion webhook for {group}/v1beta1, Kind=Redis failed: ...http: server gave HTTP response to HTTPS client",
	}},

	Cause:    diagnose.PlainHTTP,
	Mentions: []string{"{secret}"},
}
