package scenarios

import (
	"context"
	"errors"

	"github.com/tenterhook/tenterhook/core/diagnose"
)

// Firewalled is a private cluster whose firewall lets the control plane reach
// only a few ports of the nodes. Everything works from inside the cluster.
var Firewalled = Scenario{
	Name:    "firewalled",
	Summary: "A firewall drops what the API server sends to the webhook",
	Labels:  []string{Routing},
	Needs:   []Feature{NetworkFaults},

	Break: func(ctx context.Context, s *Stage) (err error) {
		if err := s.setTimeouts(ctx, 1); err != nil {
			return err
		}
		s.restore, err = s.Cluster.DropPackets(ctx, s.Fixture.App.Namespace)
		return err
	},

	Symptoms: []Symptom{deadlineExceeded},

	Cause: diagnose.UnreachableFromAPIServer,
	Cure: Cure{Summary: "open the firewall", ByHand: func(ctx context.Context, s *Stage) error {
		return errors.Join(s.restore(ctx), s.setTimeouts(ctx, 10))
	}},
}
