package scenarios

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// BlocksOwnPods works until the day that all its pods are lost together. The way
// out must not be one that other pods can take.
var BlocksOwnPods = Scenario{
	Name:    "blocks-own-pods",
	Summary: "A fail-closed hook on pods blocks the pods that would serve it",
	Labels:  []string{Backend},

	Break: Inject(faults.SelfDeadlock),
	Stuck: true,

	Symptoms: []Symptom{
		{ID: symptom.ConnectionRefused, In: Event, Text: "FailedCreate: ...failed calling webhook ...{host}...connect: connection refused"},
		connectionRefused,
	},

	Cause: diagnose.SelfDeadlock,
	Check: func(ctx context.Context, s *Stage) error {
		template := s.Fixture.Deployment.Spec.Template.DeepCopy()
		lookalike := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		lookalike.Namespace, lookalike.GenerateName = s.Fixture.App.Namespace, s.Fixture.App.Name+"-"
		return fixtures.CheckDenied(ctx, s.Client, lookalike)
	},
}
