package scenarios

import (
	"context"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/fixtures/server"
)

// SwappedImageOnUpgrade is [SwappedWebhookImage] on a cluster where the webhook
// once worked, so that an earlier ReplicaSet still holds the right image.
var SwappedImageOnUpgrade = Scenario{
	Name:    "swapped-image-on-upgrade",
	Summary: "An upgrade puts a sibling's image in the webhook Deployment",
	Labels:  []string{Reported, Impostor},

	Fixture: knativeServing("knative-serving-upgrade"),
	Prepare: addNetIstio,
	Install: installByOperator,
	Break: func(ctx context.Context, s *Stage) error {
		wrong := s.Cluster.Image(server.NetIstioImage)
		owner := knativeResource(s)
		if err := s.Client.Update(ctx, owner, func() error { return overrideImages(s, owner, wrong) }); err != nil {
			return err
		}
		return s.editDeployment(ctx, func() { s.Fixture.Container().Image = wrong })
	},

	Symptoms: []Symptom{netIstioAnswers},

	Cause:    diagnose.SwappedImage,
	Mentions: []string{"net-istio-webhook", "{image}", "spec.registry.override.webhook"},
}
