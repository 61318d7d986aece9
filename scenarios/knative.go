package scenarios

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/fixtures/server"
)

// What the scenarios modelled on Knative Serving have in common.

var netIstioAnswers = Symptom{
	ID: symptom.WrongName,
	Text: "x509: certificate is valid for net-istio-webhook, net-istio-webhook.{namespace}, " +
		"net-istio-webhook.{namespace}.svc, net-istio-webhook.{namespace}.svc.cluster.local, not {host}",
}

func knativeServing(namespace string) fixtures.App {
	return fixtures.App{
		Namespace: namespace,
		Name:      "webhook",
		Image:     server.ServingImage,
		Hooks:     fixtures.Mutating | fixtures.Validating,
		Layout:    fixtures.Layout{Port: 8443},
	}
}

func addNetIstio(s *Stage) error {
	_, err := s.Neighbour(fixtures.App{Name: "net-istio-webhook", Image: server.NetIstioImage})
	return err
}

// installByOperator leaves what the Knative operator would: Deployments owned by
// a KnativeServing resource that lists their images.
func installByOperator(ctx context.Context, s *Stage) error {
	app := s.Fixture.App
	owner := kube.Named(schema.GroupVersionKind{Group: app.Group, Version: "v1beta1", Kind: "KnativeServing"}, app.Namespace, "knative-serving")
	owner.Object["spec"] = map[string]any{"registry": map[string]any{"override": map[string]any{
		"webhook":                   s.Fixture.Container().Image,
		"net-istio-webhook/webhook": s.Cluster.Image(server.NetIstioImage),
	}}}
	if err := s.Client.Create(ctx, s.Fixture.Namespace, s.Fixture.App.CRD(owner.GetKind(), "v1beta1")); err != nil {
		return err
	}
	if err := s.Client.Store(ctx, owner); err != nil {
		return err
	}
	s.Fixture.Namespace = nil
	for _, install := range append(s.neighbours, s.Fixture) {
		install.Deployment.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())}
	}
	return InstallFixtures(ctx, s)
}
