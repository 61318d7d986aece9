package scenarios

import (
	"context"
	"strings"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/fixtures"
)

// RuleNamesAKind is accepted by the API server, which then never calls the hook.
var RuleNamesAKind = Scenario{
	Name:    "rule-names-a-kind",
	Summary: "A rule has the singular where the resource belongs, so everything is admitted",
	Labels:  []string{Routing},

	Prepare: func(s *Stage) error {
		s.Fixture.Validating.Webhooks[0].Rules[0].Resources = []string{strings.TrimSuffix(s.Fixture.App.Guards, "s")}
		return nil
	},

	Request:  createDenied,
	Symptoms: []Symptom{{Text: fixtures.ErrAdmitted.Error()}},

	Cause: diagnose.RulesMatchNothing,
	Cure: Cure{Summary: "write the resource in the plural", ByHand: func(ctx context.Context, s *Stage) error {
		configuration := s.Fixture.Validating
		return s.Client.Update(ctx, configuration, func() error {
			configuration.Webhooks[0].Rules[0].Resources = []string{s.Fixture.App.Guards}
			return nil
		})
	}},
}
