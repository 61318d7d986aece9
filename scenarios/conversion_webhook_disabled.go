package scenarios

import (
	"context"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/fixtures"
)

// ConversionWebhookDisabled is from a report against redis-operator. The CRDs
// ask for a converter that the chart leaves switched off. Nothing shows until an
// object exists. The reporter's way out was to delete every custom resource.
var ConversionWebhookDisabled = Scenario{
	Name:    "conversion-webhook-disabled",
	Summary: "CRDs need a converter that the chart leaves switched off",
	Labels:  []string{Reported, Backend, Conversion},

	Fixture: fixtures.App{
		Namespace: "redis-operator-default", Name: "redis-operator", Service: "webhook-service",
		Hooks: fixtures.Conversion, Kinds: []string{"Redis"},
		Args: []string{"--enable-webhooks=false"},
	},
	Prepare: func(s *Stage) error {
		s.Fixture.Secret, s.Fixture.CABundle = nil, nil
		s.Fixture.Pod().Volumes, s.Fixture.Container().VolumeMounts = nil, nil
		return nil
	},
	Install: func(ctx context.Context, s *Stage) error {
		if err := InstallFixtures(ctx, s); err != nil {
			return err
		}
		// For 30 s after its first failed conversion a watch cache passes for ready,
		// and holds each list for 3 s. Any change to the CRD's spec starts it afresh,
		// in the state that users go on to live with.
		crd := s.Fixture.CRDs[0]
		return s.Client.Update(ctx, crd, func() error {
			crd.Spec.Names.Categories = []string{"databases"}
			return nil
		})
	},

	Request: listConverted,
	Symptoms: []Symptom{{
		ID:   symptom.ConnectionRefused,
		Text: "conversion webhook for {group}/v1beta1, Kind=Redis failed: ...connect: connection refused",
	}},

	Cause: diagnose.NotListening,
	Cure:  allow(plan.AllowDisableConversion),
}
