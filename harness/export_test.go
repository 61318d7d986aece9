package harness

import (
	"context"
	"time"

	"k8s.io/client-go/rest"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/repair"
	"github.com/tenterhook/tenterhook/scenarios"
)

// Sabotage spoils package core for one scenario. Either field may be nil.
type Sabotage struct {
	// Diagnosis edits what the nth real diagnosis found, counting from 1.
	Diagnosis func(n int, result *diagnose.Result)
	// Fix replaces core.Fix. It is given the first diagnosis.
	Fix func(context.Context, *scenarios.Stage, *diagnose.Result) (*repair.Outcome, error)
}

// Run is a Runner's work on one scenario, with that core.
func (sabotage Sabotage) Run(ctx context.Context, r Runner, s scenarios.Scenario, stateDir string) Result {
	t := newTrial(r, r.Cluster, s, stateDir)
	diagnoses := 0
	t.diagnose = func(ctx context.Context, config *rest.Config, options core.Options) (*diagnose.Result, error) {
		result, err := core.Diagnose(ctx, config, options)
		if diagnoses++; err == nil && sabotage.Diagnosis != nil {
			sabotage.Diagnosis(diagnoses, result)
		}
		return result, err
	}
	if sabotage.Fix != nil {
		t.fix = func(ctx context.Context, _ *rest.Config, _ core.FixOptions) (*repair.Outcome, error) {
			t.timeout = 8 * time.Second // A verification that is bound to fail takes all of it.
			return sabotage.Fix(ctx, t.stage, t.first)
		}
	}
	return t.run(ctx, artifactRoot(r.Artifacts, r.Cluster.Version()))
}
