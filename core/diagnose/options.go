package diagnose

import "github.com/tenterhook/tenterhook/core/plan"

// Options narrow and shape a diagnosis. The zero value examines every hook.
type Options struct {
	// Hooks names the configurations, CRDs and APIServices to examine.
	Hooks []string
	// IgnoreNotFound accepts names in Hooks that nothing has.
	IgnoreNotFound bool
	// NoProbe reads objects only.
	NoProbe bool
	// ContactURLs allows connections from this machine to hooks outside the
	// cluster.
	ContactURLs bool
	// Thorough takes at every backend the closer look that is otherwise kept for
	// those that seem broken.
	Thorough bool
	// Answers completes the plans that need a person's knowledge or consent.
	Answers plan.Answers
}
