package scenarios

import (
	"context"

	"github.com/tenterhook/tenterhook/core/diagnose"
)

// Unschedulable is a node pool that was renamed.
var Unschedulable = Scenario{
	Name:    "unschedulable",
	Summary: "The webhook's pod selects a node that does not exist",
	Labels:  []string{Backend},

	Prepare: func(s *Stage) error {
		s.Fixture.Pod().NodeSelector = map[string]string{"tenterhook.local/pool": "retired"}
		return nil
	},
	Stuck: true,

	Symptoms: []Symptom{connectionRefused, {In: Event, Text: "FailedScheduling: ...didn't match Pod's node affinity/selector"}},

	Cause:    diagnose.BackendDown,
	Mentions: []string{"node affinity/selector"},
	Cure: Cure{Summary: "remove the node selector", ByHand: func(ctx context.Context, s *Stage) error {
		return s.editDeployment(ctx, func() { s.Fixture.Pod().NodeSelector = nil })
	}},
}
