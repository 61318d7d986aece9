package existing

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/internal/undertest"
	"github.com/tenterhook/tenterhook/scenarios"
)

// listing names every object of the cluster, events and leases aside.
func (h host) listing(ctx context.Context) ([]string, error) {
	lists, err := h.user.Discovery().ServerPreferredResources()
	if err != nil {
		return nil, err
	}
	resources, err := discovery.GroupVersionResources(discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list"}}, lists))
	if err != nil {
		return nil, err
	}
	client := metadata.NewForConfigOrDie(h.Config)
	var objects []string
	for resource := range resources {
		if resource.Resource == "events" || resource.Resource == "leases" {
			continue
		}
		list, err := client.Resource(resource).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		for _, item := range list.Items {
			objects = append(objects, fmt.Sprint(ref{resource, item.Namespace, item.Name, ""}, " ", item.UID))
		}
	}
	return objects, nil
}

func (h host) testRuns(t *testing.T) {
	if !undertest.OnKind() {
		t.Skip("waits a minute for namespaces to go; run make test-docker")
	}
	before, err := h.listing(t.Context())
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	run := func(ctx context.Context, t *testing.T, list ...scenarios.Scenario) ([]harness.Result, error) {
		results, err := harness.Runner{Backend: h.Backend, Artifacts: t.TempDir()}.Run(ctx, list...)
		NewWithT(t).Expect(h.listing(t.Context())).To(ConsistOf(before))
		return results, err
	}
	// A dead converter with stored objects, a dead APIService, and a hook that
	// fails closed: each can block a clean-up.
	awkward := []scenarios.Scenario{scenarios.HTTPConversionServer, scenarios.APIServiceStaleCABundle, scenarios.EmptyCertSecret}
	awkward[1].Needs = nil // there is nobody here to disturb

	t.Run("passing", func(t *testing.T) {
		results, err := run(t.Context(), t, append(awkward, scenarios.SwappedImageOnUpgrade, scenarios.NodeIPCert)...)
		passed := HaveField("Status", harness.Passed)
		NewWithT(t).Expect(results, err).To(HaveExactElements(passed, passed, passed, passed, HaveField("Status", harness.Skipped)))
	})
	t.Run("failing", func(t *testing.T) {
		misdiagnosed := slices.Clone(awkward)
		for i := range misdiagnosed {
			misdiagnosed[i].Cause = diagnose.SlowWebhook
		}
		results, err := run(t.Context(), t, misdiagnosed...)
		NewWithT(t).Expect(results, err).To(HaveEach(HaveField("Step", harness.StepDiagnose)))
	})
	t.Run("interrupted", func(t *testing.T) {
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		// While a CRD is on its way to the server, and the others are at work.
		h.Config = rest.CopyConfig(h.Config)
		h.Config.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return roundTripper(func(req *http.Request) (*http.Response, error) {
				if req.Method == http.MethodPost && path.Base(req.URL.Path) == crds.Resource {
					interrupt()
				}
				return next.RoundTrip(req)
			})
		})
		_, err := run(ctx, t, awkward...)
		NewWithT(t).Expect(err).To(MatchError(context.Canceled))
	})
}
