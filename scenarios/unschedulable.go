package scenarios

import (
	"context"
	"errors"
	"slices"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/fixtures/kube"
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
	Install: func(ctx context.Context, s *Stage) error {
		if err := InstallFixtures(ctx, s); err != nil {
			return err
		}
		// The scheduler sends its event before it writes the pod's condition.
		return kube.Await(ctx, func(ctx context.Context) error {
			pods, err := s.pods(ctx)
			if err == nil && !slices.ContainsFunc(pods, kube.Unschedulable) {
				err = errors.New("the scheduler has not judged the pod")
			}
			return err
		})
	},
	Stuck: true,

	Symptoms: []Symptom{connectionRefused, {In: Event, Text: "FailedScheduling: ...didn't match Pod's node affinity/selector"}},

	Cause:    diagnose.BackendDown,
	Mentions: []string{"node affinity/selector"},
	Cure: Cure{Summary: "remove the node selector", ByHand: func(ctx context.Context, s *Stage) error {
		return s.editDeployment(ctx, func() { s.Fixture.Pod().NodeSelector = nil })
	}},
}
