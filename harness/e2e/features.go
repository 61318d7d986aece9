package e2e

import (
	"context"
	"testing"

	"sigs.k8s.io/e2e-framework/pkg/envconf"
	"sigs.k8s.io/e2e-framework/pkg/features"

	"github.com/tenterhook/tenterhook/harness/harnesstest"
	"github.com/tenterhook/tenterhook/scenarios"
)

// LabelKey is the key under which a feature has its scenario's labels, as in
// "--labels tenterhook=reported".
const LabelKey = "tenterhook"

// Features returns a feature for each scenario, named after it. They run on the
// provider's cluster, and may do so in parallel. One that needs a cluster to
// itself starts another with the same back end.
func (p *Provider) Features(list ...scenarios.Scenario) []features.Feature {
	var all []features.Feature
	for _, s := range list {
		feature := features.NewWithDescription(s.Name, s.Summary)
		for _, label := range s.Labels {
			feature.WithLabel(LabelKey, label)
		}
		feature.Assess("scenario", func(ctx context.Context, t *testing.T, _ *envconf.Config) context.Context {
			if p.Runner.Cluster == nil {
				t.Fatal(errNoCluster)
			}
			results, err := p.Runner.Run(ctx, s)
			if err != nil {
				t.Fatal(err)
			}
			harnesstest.Assert(t, results[0])
			return ctx
		})
		all = append(all, feature.Feature())
	}
	return all
}
