package scenarios

import (
	"context"
	"errors"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// BlocksAnotherRepair has two broken backends, which can be repaired in one order
// only: the new certificate cannot be saved while the hook on Secrets is failing.
var BlocksAnotherRepair = Scenario{
	Name:    "blocks-another-repair",
	Summary: "A broken hook on Secrets blocks the renewal of another hook's certificate",
	Labels:  []string{Certificate, Trust},

	Prepare: func(s *Stage) error {
		_, err := s.Neighbour(fixtures.App{Name: "secret-policy", Guards: "secrets"})
		return err
	},
	Break: func(ctx context.Context, s *Stage) error {
		policy := s.neighbours[0]
		if err := Inject(faults.CertExpired)(ctx, s); err != nil {
			return err
		}
		if err := faults.CABundleReset.Inject(ctx, s.Client, target(policy)); err != nil {
			return err
		}
		return await(ctx, func(ctx context.Context) error {
			if _, err := s.Client.DryRun(ctx, policy.App.Example()); err == nil {
				return errors.New("the hook on Secrets still works")
			}
			return ctx.Err()
		})
	},

	Symptoms: []Symptom{expired},

	Cause: diagnose.CertExpired,
	Also:  []diagnose.ID{diagnose.CABundleMissing},
}
