package replay_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/harness/harnesstest"
	"github.com/tenterhook/tenterhook/scenarios"
	"github.com/tenterhook/tenterhook/suites/internal/setting"
)

func TestAKeyInASecretOfItsOwn(t *testing.T) {
	split := scenarios.Scenario{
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
	runner := setting.Runner(t)
	runner.Seed = 0 // Another would vary the keys and the volume.
	for _, c := range captureAll(t, runner, []scenarios.Scenario{split}, t.TempDir()) {
		harnesstest.Run(t, runner, replayOf(t, c, nil))
	}
}
