package scenarios

import (
	"context"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/fixtures/server"
)

// SwappedImageOnUpgrade is [SwappedWebhookImage] on a cluster where the webhook
// once worked, so that an earlier ReplicaSet still holds the right image. It was
// installed from manifests, so no operator would put the wrong one back.
var SwappedImageOnUpgrade = Scenario{
	Name:    "swapped-image-on-upgrade",
	Summary: "An upgrade puts a sibling's image in the webhook Deployment",
	Labels:  []string{Reported, Impostor},

	Fixture: knativeServing("knative-serving-upgrade"),
	Prepare: addNetIstio,
	Break: func(ctx context.Context, s *Stage) error {
		return s.editDeployment(ctx, func() { s.Fixture.Container().Image = s.Cluster.Image(server.NetIstioImage) })
	},

	Symptoms: []Symptom{netIstioAnswers},

	Cause:    diagnose.SwappedImage,
	Mentions: []string{"net-istio-webhook", "{image}"},
}
