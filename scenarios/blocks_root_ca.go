package scenarios

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// BlocksRootCA is a hook on ConfigMaps that is in place before its namespace has
// kube-root-ca.crt, as after a restore from backup. Without that ConfigMap no pod
// can mount its token, the webhook's included.
var BlocksRootCA = Scenario{
	Name:    "blocks-root-ca",
	Summary: "A fail-closed hook on ConfigMaps blocks the kube-root-ca.crt that its own pod needs",
	Labels:  []string{Backend},

	Break: func(ctx context.Context, s *Stage) error {
		if err := Inject(faults.ScaledToZero)(ctx, s); err != nil {
			return err
		}
		rootCA := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: s.Fixture.App.Namespace, Name: snapshot.RootCA}}
		if err := s.Client.Delete(ctx, rootCA); err != nil {
			return err
		}
		return s.editDeployment(ctx, func() { s.Fixture.Deployment.Spec.Replicas = new(int32(1)) })
	},
	Stuck: true,

	Symptoms: []Symptom{
		{ID: symptom.RootCAMissing, In: Event, Text: `FailedMount: ...configmap "kube-root-ca.crt" not found`},
		connectionRefused,
	},

	Cause:    diagnose.SelfDeadlock,
	Mentions: []string{snapshot.RootCA},
}
