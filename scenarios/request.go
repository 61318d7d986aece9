package scenarios

import (
	"context"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/fixtures/server"
)

// Request is something a user asks of the cluster.
type Request struct {
	// Command is the request as a line for a shell.
	Command string
	// Try makes the request once and returns the API server's error as it is. It
	// is called many times, so it must leave nothing behind.
	Try func(context.Context) error
}

// Request is the kubectl command that shows the failure.
func (s *Stage) Request() string { return s.request().Command }

func (s *Stage) request() Request {
	switch hooks := s.Fixture.App.Hooks; {
	case s.Scenario.Request != nil:
		return s.Scenario.Request(s)
	case hooks&(fixtures.Validating|fixtures.Mutating) != 0:
		return createExample(s)
	case hooks&fixtures.Conversion != 0:
		return getConverted(s)
	default:
		return listAggregated(s)
	}
}

func createExample(s *Stage) Request {
	app := s.Fixture.App
	noun := strings.ToLower(app.Example().GetKind())
	if noun == "secret" {
		noun += " generic"
	}
	return Request{
		Command: fmt.Sprintf("kubectl -n %s create %s %s --dry-run=server", app.Namespace, noun, fixtures.ExampleName),
		Try: func(ctx context.Context) error {
			_, err := s.Client.DryRun(ctx, app.Example())
			return err
		},
	}
}

// createDenied is for a hook that is not called: it fails when the request is admitted.
func createDenied(s *Stage) Request {
	app := s.Fixture.App
	return Request{
		Command: fmt.Sprintf("kubectl -n %s label configmap %s %s=true --dry-run=server  # should be denied",
			app.Namespace, snapshot.RootCA, server.DenyLabel),
		Try: func(ctx context.Context) error { return fixtures.CheckDenied(ctx, s.Client, app.Example()) },
	}
}

// createOnNewConnection is for a fault of some pods only, which a connection kept
// alive to one of the others would hide. It needs [NetworkFaults].
func createOnNewConnection(s *Stage) Request {
	create := createExample(s)
	return Request{
		Command: create.Command + "  # fails on some connections only",
		Try: func(ctx context.Context) error {
			if err := s.Cluster.CutConnections(ctx, s.Fixture.App.Namespace); err != nil {
				return err
			}
			return create.Try(ctx)
		},
	}
}

// converted is the fixture's first custom resource, in the version that needs
// the converter.
func converted(s *Stage) schema.GroupVersionResource {
	crd := s.Fixture.CRDs[0]
	return schema.GroupVersionResource{Group: crd.Spec.Group, Version: fixtures.PreferredVersion, Resource: crd.Spec.Names.Plural}
}

// getConverted reads one object, because a list may come from the watch cache.
func getConverted(s *Stage) Request {
	namespace, resource := s.Fixture.App.Namespace, converted(s)
	return Request{
		Command: fmt.Sprintf("kubectl -n %s get %s %s", namespace, resource.GroupResource(), fixtures.ExampleName),
		Try: func(ctx context.Context) error {
			_, err := s.Client.Dynamic.Resource(resource).Namespace(namespace).Get(ctx, fixtures.ExampleName, metav1.GetOptions{})
			return err
		},
	}
}

func listConverted(s *Stage) Request {
	namespace, resource := s.Fixture.App.Namespace, converted(s)
	return Request{
		Command: fmt.Sprintf("kubectl -n %s get %s", namespace, resource.GroupResource()),
		Try: func(ctx context.Context) error {
			// Like kubectl's, a list with a limit is read from etcd while the watch
			// cache cannot start. One without is answered with 429.
			_, err := s.Client.Dynamic.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{Limit: 500})
			return err
		},
	}
}

func listAggregated(s *Stage) Request {
	app := s.Fixture.App
	return Request{
		Command: fmt.Sprintf("kubectl get --raw /apis/%s/%s", app.AggregatedAPI(), server.APIResource),
		Try:     func(ctx context.Context) error { return app.ListAggregated(ctx, s.Client) },
	}
}

// attemptTimeout ends an attempt that hangs. One that is sent to a pod that has
// just gone would otherwise take the hook's whole timeout, of up to 30 seconds.
const attemptTimeout = 5 * time.Second

// await is [kube.Await] for attempts that pass through a hook.
func await(ctx context.Context, try func(context.Context) error) error {
	return kube.Await(ctx, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
		defer cancel()
		return try(ctx)
	})
}
