package scenarios

import (
	"context"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/symptom"
)

// MatchConditionReadsAbsentField is an opt-out that was only ever tried on objects
// that have annotations.
var MatchConditionReadsAbsentField = Scenario{
	Name:    "match-condition-reads-absent-field",
	Summary: "A match condition reads annotations that most objects lack",
	Labels:  []string{Protocol},

	Prepare: func(s *Stage) error {
		s.Fixture.Validating.Webhooks[0].MatchConditions = []admissionv1.MatchCondition{
			{Name: "not-exempt", Expression: `!("exempt" in object.metadata.annotations)`},
		}
		return nil
	},

	Symptoms: []Symptom{{ID: symptom.ConditionFailed, Text: "is forbidden: expression ... resulted in error: no such key: annotations"}},

	Cause:    diagnose.MatchConditionError,
	Mentions: []string{"not-exempt", "no such key: annotations"},
	Cure: Cure{Summary: "test for the annotations first", ByHand: func(ctx context.Context, s *Stage) error {
		configuration := s.Fixture.Validating
		return s.Client.Update(ctx, configuration, func() error {
			condition := &configuration.Webhooks[0].MatchConditions[0]
			condition.Expression = "!has(object.metadata.annotations) || " + condition.Expression
			return nil
		})
	}},
}
