package scenarios

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// DeadAPIService breaks every client that lists the cluster's APIs, Helm and the
// namespace controller among them.
var DeadAPIService = Scenario{
	Name:    "dead-apiservice",
	Summary: "A metrics adapter is uninstalled, and its APIService breaks discovery",
	Labels:  []string{Routing, Aggregated},
	Needs:   []Feature{Disposable},

	Fixture: fixtures.App{Name: "metrics-adapter", Hooks: fixtures.Aggregated},
	Break:   Inject(faults.Uninstalled),

	Request: discoverAPIs,
	Symptoms: []Symptom{{
		ID:   symptom.DiscoveryFailed,
		Text: "unable to retrieve the complete list of server APIs: metrics.{group}/v1: stale GroupVersion discovery",
	}},

	Cause: diagnose.OrphanedRegistration,
	Cure:  allow(plan.AllowDeleteRegistration),
}

func discoverAPIs(s *Stage) Request {
	api := s.Fixture.App.AggregatedAPI()
	return Request{
		Command: "kubectl api-resources",
		Try: func(ctx context.Context) error {
			_, _, err := s.Client.Discovery().ServerGroupsAndResourcesWithContext(ctx)
			failed, partial := discovery.GroupDiscoveryFailedErrorGroups(err)
			switch {
			case !partial:
				return err
			case failed[api] == nil:
				return nil // Those are other scenarios' groups.
			default:
				return &discovery.ErrGroupDiscoveryFailed{Groups: map[schema.GroupVersion]error{api: failed[api]}}
			}
		},
	}
}
