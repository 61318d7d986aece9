package scenarios

import (
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/fixtures"
)

// WrongNamespace is from a report against redis-operator. Its CRDs hard-code the
// converter's namespace, and the user installed the chart in another. Its
// release label shows that the Service there is theirs; without one, fix asks.
var WrongNamespace = Scenario{
	Name:    "wrong-namespace",
	Summary: "CRDs hard-code a namespace that the operator was not installed in",
	Labels:  []string{Reported, Routing, Conversion},

	Fixture: fixtures.App{
		Namespace: "ot-operators", Name: "redis-operator", Service: "webhook-service", Secret: "webhook-server-cert",
		Hooks: fixtures.Conversion, Kinds: []string{"Redis", "RedisCluster"},
	},
	Prepare: func(s *Stage) error {
		release := labels.Set{"app.kubernetes.io/instance": "redis-operator"}
		for _, crd := range s.Fixture.CRDs {
			crd.Spec.Conversion.Webhook.ClientConfig.Service.Namespace = "redis-operator-system"
			crd.Labels = labels.Merge(crd.Labels, release)
		}
		s.Fixture.Service.Labels = labels.Merge(s.Fixture.Service.Labels, release)
		return nil
	},

	Symptoms: []Symptom{{
		ID:   symptom.ServiceNotFound,
		Text: `conversion webhook for {group}/v1beta1, Kind=Redis failed: ...service "{service}" not found`,
	}},

	Cause:    diagnose.WrongServiceRef,
	Mentions: []string{"{namespace}/{service}"},
}
