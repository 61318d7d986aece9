package safety

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/rest"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/internal/report"
	"github.com/tenterhook/tenterhook/scenarios"
)

func TestCallsLostOnTheWayToANewPod(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		lose, calls int32
		causes      []diagnose.ID
	}{
		"none":  {lose: 0, calls: 1},
		"first": {lose: 1, calls: 2},
		"every": {lose: 100, calls: 2, causes: []diagnose.ID{diagnose.SlowWebhook}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, g := begin(t)
			stage, _, err := harness.Reproduce(ctx, shared, scenarios.Scenario{
				Name: "lose-" + name + "-" + rand.String(5),
				Prepare: func(s *scenarios.Stage) error {
					s.Fixture.Validating.Webhooks[0].TimeoutSeconds = new(int32(6))
					return nil
				},
			}, 0)
			g.Expect(err).NotTo(HaveOccurred())

			lossy := &lossyRoute{stage: stage, lose: c.lose, proxied: make(chan struct{})}
			result, err := core.Diagnose(ctx, lossy.config(), core.Options{Hooks: stage.Hooks()})
			g.Expect(err).NotTo(HaveOccurred())

			var causes []diagnose.ID
			for _, finding := range result.Findings {
				causes = append(causes, finding.Cause)
			}
			g.Expect(causes).To(Equal(c.causes), report.Text{}.Result(result))
			g.Expect(result.Unchecked).To(BeEmpty())
			g.Expect(lossy.calls.Load()).To(Equal(c.calls))
		})
	}
}

// lossyRoute drops the API server's packets during the first dry runs, and spares
// every other probe.
type lossyRoute struct {
	stage   *scenarios.Stage
	lose    int32
	calls   atomic.Int32
	proxied chan struct{}
}

func (l *lossyRoute) config() *rest.Config {
	config := l.stage.Cluster.RESTConfig()
	proxied := sync.OnceFunc(func() { close(l.proxied) })
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if strings.Contains(r.URL.Path, "/proxy/") {
				defer proxied()
			}
			if !r.URL.Query().Has("dryRun") || l.calls.Add(1) > l.lose {
				return next.RoundTrip(r)
			}
			select {
			case <-l.proxied:
			case <-r.Context().Done():
				return nil, fmt.Errorf("the route was not probed: %w", r.Context().Err())
			}
			restore, err := l.stage.Cluster.DropPackets(r.Context(), l.stage.Fixture.App.Namespace)
			if err != nil {
				return nil, err
			}
			response, err := next.RoundTrip(r)
			return response, errors.Join(err, restore(context.WithoutCancel(r.Context())))
		})
	})
	return config
}
