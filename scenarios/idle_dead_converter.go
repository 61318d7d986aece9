package scenarios

import (
	"context"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/fixtures/kube"
)

// IdleDeadConverter shows no error, because there is nothing to convert yet. The
// first object created will break every list.
var IdleDeadConverter = Scenario{
	Name:    "idle-dead-converter",
	Summary: "A converter is unreachable, and no object exists yet to show it",
	Labels:  []string{Routing, Conversion},

	Fixture: fixtures.App{Hooks: fixtures.Conversion},
	Prepare: func(s *Stage) error {
		s.Fixture.Service.Spec.Selector[fixtures.NameLabel] = "renamed"
		s.Fixture.Stored = nil
		return nil
	},

	Request: listConverted,

	Cause: diagnose.SelectorMatchesNothing,
	Check: func(ctx context.Context, s *Stage) error {
		app := s.Fixture.App
		kind := converted(s).GroupVersion().WithKind(app.Kinds[0])
		return s.Client.Store(ctx, kube.Named(kind, app.Namespace, fixtures.ExampleName))
	},
}
