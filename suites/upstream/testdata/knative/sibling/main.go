// Sibling is a second webhook on Knative's framework, as net-istio's is. Its
// names are built in, so it serves its own certificate in whichever Deployment
// it is run.
package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"knative.dev/pkg/configmap"
	"knative.dev/pkg/controller"
	"knative.dev/pkg/injection/sharedmain"
	"knative.dev/pkg/signals"
	"knative.dev/pkg/webhook"
	"knative.dev/pkg/webhook/certificates"
	"knative.dev/pkg/webhook/configmaps"
)

func main() {
	ctx := webhook.WithOptions(sharedmain.WithHealthProbesDisabled(signals.NewContext()), webhook.Options{
		ServiceName: "net-istio-webhook", SecretName: "net-istio-webhook-certs", Port: 8443,
	})
	sharedmain.WebhookMainWithContext(ctx, "net-istio-webhook", certificates.NewController, admitConfigMaps)
}

func admitConfigMaps(ctx context.Context, _ configmap.Watcher) *controller.Impl {
	return configmaps.NewAdmissionController(ctx, "config.sibling.tenterhook.local", "/config-validation", configmap.Constructors{
		"config-sibling": func(c *corev1.ConfigMap) (map[string]string, error) { return c.Data, nil },
	})
}
