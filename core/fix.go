package core

import (
	"context"

	"k8s.io/client-go/rest"

	"github.com/tenterhook/tenterhook/core/repair"
)

// FixOptions configures [Fix]: what is diagnosed, and how it is repaired.
type FixOptions struct {
	Options
	repair.Settings
}

// Fix repairs what it safely can, and verifies each repair. A repair that fails
// is part of the outcome; an error means that the fix could not go on.
func Fix(ctx context.Context, config *rest.Config, options FixOptions) (*repair.Outcome, error) {
	return repair.Fix(ctx, config, repair.Options{Options: options.Options, Settings: options.Settings})
}

// UndoOptions configures [Undo].
type UndoOptions = repair.UndoOptions

// Undo reverses the last fix of a cluster.
func Undo(ctx context.Context, config *rest.Config, options UndoOptions) (*repair.Reversal, error) {
	return repair.Undo(ctx, config, options)
}
