package scenarios

import (
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/fixtures/server"
)

// SwappedWebhookImage is a report against Knative Serving that stayed open for
// four months. A registry override in the KnativeServing resource gave the
// webhook Deployment the image of net-istio's webhook, which serves its own
// certificate. The Service and the Secret were right and every pod was ready.
//
// On a fresh install nothing in the cluster names the right image.
var SwappedWebhookImage = Scenario{
	Name:    "swapped-webhook-image",
	Summary: "A registry override puts a sibling's image in the webhook Deployment",
	Labels:  []string{Reported, Impostor},

	Fixture: knativeServing("knative-serving"),
	Prepare: func(s *Stage) error {
		s.Fixture.Container().Image = s.Cluster.Image(server.NetIstioImage)
		return addNetIstio(s)
	},
	Install: installByOperator,

	Symptoms: []Symptom{netIstioAnswers},

	Cause:    diagnose.SwappedImage,
	Mentions: []string{"net-istio-webhook", "KnativeServing", "spec.registry.override.webhook"},
	Cure:     set(plan.SetImage, "{image}"),
}
