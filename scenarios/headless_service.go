package scenarios

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/symptom"
)

// HeadlessService is a chart that has its hook use a StatefulSet's own Service. That
// works on the clusters whose API server picks an endpoint itself, and on no other.
var HeadlessService = Scenario{
	Name:    "headless-service",
	Summary: "The hook's Service has no ClusterIP",
	Labels:  []string{Routing},

	Prepare: func(s *Stage) error {
		s.Fixture.Service.Spec.ClusterIP = corev1.ClusterIPNone
		return nil
	},

	Symptoms: []Symptom{{ID: symptom.NoRoute, Text: `cannot route to service with ClusterIP "None"`}},

	Cause: diagnose.ServiceTypeUnsupported,
	Cure: Cure{Summary: "create the Service again, with a ClusterIP", ByHand: func(ctx context.Context, s *Stage) error {
		service := s.Fixture.Service
		if err := s.Client.Delete(ctx, service); err != nil {
			return err
		}
		service.ResourceVersion, service.UID, service.Spec.ClusterIP, service.Spec.ClusterIPs = "", "", "", nil
		return s.Client.Create(ctx, service)
	}},
}
