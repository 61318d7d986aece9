package scenarios

import (
	"context"
	"errors"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/fixtures"
)

// SlowWebhook reads like [Firewalled], but the connection is made.
var SlowWebhook = Scenario{
	Name:    "slow-webhook",
	Summary: "The webhook takes longer to answer than its timeout allows",
	Labels:  []string{Backend},

	Fixture: fixtures.App{Args: []string{"--delay=1m"}},
	Prepare: func(s *Stage) error {
		s.Fixture.Validating.Webhooks[0].TimeoutSeconds = new(int32(1))
		return nil
	},

	Symptoms: []Symptom{deadlineExceeded},

	Cause: diagnose.SlowWebhook,
	Cure:  speedUp,
}

// speedUp also restores the default timeout, since a busy machine can make any
// server miss one second.
var speedUp = Cure{Summary: "remove what makes the server slow", ByHand: func(ctx context.Context, s *Stage) error {
	return errors.Join(s.dropArgs(ctx), s.setTimeouts(ctx, 10))
}}
