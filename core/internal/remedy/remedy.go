// Package remedy holds the few ways to repair a backend: reissue its certificate,
// restart it, trust it, repoint its hooks, exempt its pods, or withdraw the hooks. Each
// makes a plan of the facts. Where a way may harm a neighbour it offers a narrower one
// too, and the guard chooses.
package remedy

import (
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/internal/backend"
)

// Planner plans the repairs of one backend.
type Planner struct {
	*backend.Facts
	given plan.Answers
}

// For returns the Planner of a backend, given what a person has said.
func For(facts *backend.Facts, given plan.Answers) Planner { return Planner{facts, given} }
