package scenarios

import (
	"context"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// URLHookStaleCABundle names no Service, so less of the cluster leads to its
// backend.
var URLHookStaleCABundle = Scenario{
	Name:    "url-hook-stale-cabundle",
	Summary: "A hook called by URL keeps the old CA after a rotation",
	Labels:  []string{Trust, URL},

	Fixture: fixtures.App{Hooks: fixtures.Validating | fixtures.ByURL},
	Break:   Inject(faults.CARotated),

	Symptoms: []Symptom{unknownAuthority},

	Cause: diagnose.CABundleStale,
	Cure: Cure{Summary: "give the hook the server's new CA", ByHand: func(ctx context.Context, s *Stage) error {
		f := s.Fixture
		if err := s.Client.Get(ctx, f.Secret); err != nil {
			return err
		}
		return s.Client.Update(ctx, f.Validating, func() error {
			f.Validating.Webhooks[0].ClientConfig.CABundle = f.Secret.Data[f.App.CAKey]
			return nil
		})
	}},
}
