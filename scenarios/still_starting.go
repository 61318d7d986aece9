package scenarios

import (
	"context"
	"fmt"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/fixtures"
)

// StillStarting is a script that uses an operator straight after installing it.
// Nothing is wrong, so nothing may be changed.
var StillStarting = Scenario{
	Name:    "still-starting",
	Summary: "The hook is called before its pod is ready",
	Labels:  []string{Backend},

	Fixture: fixtures.App{Args: []string{"--hold-readiness"}},
	Stuck:   true,

	Symptoms: []Symptom{connectionRefused, notReady},

	Cause: diagnose.BackendStarting,
	Cure:  Cure{Summary: "wait for the pod", ByHand: finishStarting},
}

// finishStarting stands for the passing of time, which a test cannot count on.
func finishStarting(ctx context.Context, s *Stage) error {
	pods, err := s.pods(ctx)
	if err != nil {
		return err
	}
	return s.Client.CoreV1().RESTClient().Post().Namespace(pods[0].Namespace).
		Resource("pods").Name(fmt.Sprintf("%s:%d", pods[0].Name, s.Fixture.App.HealthPort)).
		SubResource("proxy").Suffix("release").Do(ctx).Error()
}
