package safety

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/rest"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/internal/report"
	"github.com/tenterhook/tenterhook/scenarios"
)

var _ = DescribeTable("diagnose, with calls lost on the way to a new pod,", Label("lost-calls"), func(ctx SpecContext, lose, calls int, want []diagnose.ID) {
	stage, _, err := harness.Reproduce(ctx, shared, scenarios.Scenario{
		Name: "lose-" + rand.String(8),
		Prepare: func(s *scenarios.Stage) error {
			s.Fixture.Validating.Webhooks[0].TimeoutSeconds = new(int32(6))
			return nil
		},
	}, 0)
	Expect(err).NotTo(HaveOccurred())

	lossy := &lossyRoute{stage: stage, lose: int32(lose), proxied: make(chan struct{})}
	result, err := core.Diagnose(ctx, lossy.config(), core.Options{Hooks: stage.Hooks()})
	Expect(err).NotTo(HaveOccurred())

	Expect(causes(result)).To(Equal(want), report.Text{}.Result(result))
	Expect(result.Unchecked).To(BeEmpty())
	Expect(lossy.calls.Load()).To(BeEquivalentTo(calls))
},
	Entry("calls once if none is lost", 0, 1, nil, SpecTimeout(patience)),
	Entry("calls again if the first is lost", 1, 2, nil, SpecTimeout(patience)),
	Entry("finds a slow webhook if every one is lost", 100, 2, []diagnose.ID{diagnose.SlowWebhook}, SpecTimeout(patience)),
)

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
