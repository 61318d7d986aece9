package scenarios

import (
	"context"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// OneBadReplica is [HelmRegeneratesCA] after two of three pods have been replaced
// for other reasons. One new connection in three fails.
var OneBadReplica = Scenario{
	Name:    "one-bad-replica",
	Summary: "One replica of three still serves the old certificate",
	Labels:  []string{Certificate},
	Needs:   []Feature{NetworkFaults},

	Fixture: fixtures.App{Replicas: 3},
	Break: func(ctx context.Context, s *Stage) error {
		if err := Inject(faults.CARegenerated)(ctx, s); err != nil {
			return err
		}
		pods, err := s.pods(ctx)
		if err != nil {
			return err
		}
		s.Define("old pod", pods[0].Name)
		return s.Client.Kill(ctx, pods[1:]...)
	},

	Request:  createOnNewConnection,
	Symptoms: []Symptom{unknownAuthority},

	Cause:    diagnose.ReplicasDisagree,
	Mentions: []string{"{old pod}"},
}
