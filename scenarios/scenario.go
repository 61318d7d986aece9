// Package scenarios is the catalogue of webhook failures, and the means to write
// more. A [Scenario] tells one story: what was installed, what went wrong, what
// the user saw, the cause and the cure. Package harness runs it.
package scenarios

import (
	"context"
	"slices"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/fixtures"
)

// Scenario is a failure to reproduce, or a healthy control. Only Name is
// required: with nothing else, it is a working validating webhook.
//
// The texts of Symptoms, Mentions and Cure.Answers may refer to the fixture,
// whose names depend on the seed, as {namespace}, {service}, {host}, {secret},
// {deployment}, {group} and {image}. [Stage.Define] adds to these.
type Scenario struct {
	// Name is a DNS label, and the fixture's namespace unless that has its own.
	Name string
	// Summary tells the story in one line.
	Summary string
	Labels  []string

	// Needs lists what not every cluster can model.
	Needs []Feature
	// Alone asks for a cluster that no other scenario uses. Scenarios that are
	// not Alone can share one whenever their APIServerFlags are equal.
	Alone bool
	// APIServerFlags are added to kube-apiserver's own, named without dashes.
	APIServerFlags map[string]string

	// Fixture is what gets installed.
	Fixture fixtures.App
	// Prepare edits the fixture's objects, in [Stage.Fixture], before they are
	// created. Faults that a release ships with go here.
	Prepare func(*Stage) error
	// Install replaces the default, [InstallFixtures]. The namespaces and hooks
	// that it creates through [Stage.Client] become the scenario's.
	Install Step
	// Break is what happens later. If it is set, the install must work first.
	Break Step
	// Stuck says that the story leaves pods that never become ready, or are never
	// made, so that nothing waits for them.
	Stuck bool

	// Request is what the user tries. The default suits the fixture's hooks.
	Request func(*Stage) Request
	// Symptoms must all be seen, and the first is reported. With none, the
	// request and the hooks must work.
	Symptoms []Symptom

	// Cause is what the diagnosis must find. It is empty for a control.
	Cause diagnose.ID
	// Also lists the causes of the story's other broken backends.
	Also []diagnose.ID
	// Mentions are texts that the finding, or its plan, must contain.
	Mentions []string
	Cure     Cure
	// Check is the last part of [Stage.Verify], and is retried until it passes.
	Check Step
	// Caveat says what a pass does not prove. The result repeats it.
	Caveat string
}

// Step acts on a staged scenario. It returns errors and never asserts.
type Step func(context.Context, *Stage) error

// Cure is what it takes to repair a scenario. The zero value is a plain fix.
type Cure struct {
	// Answers are the --set, --allow and --warnings flags that fix must ask for, and be given.
	Answers plan.Answers
	// ByHand is what a person does where fix must change nothing.
	ByHand Step
	// Summary says what ByHand does, as an imperative phrase.
	Summary string
}

// Causes lists the cause of every finding expected, one for each broken backend.
func (s Scenario) Causes() []diagnose.ID {
	if s.Cause == "" {
		return nil
	}
	return append([]diagnose.ID{s.Cause}, s.Also...)
}

// Requires lists the features that a cluster must have: those in Needs, and
// [Disposable] for a scenario that cannot use just any cluster.
func (s Scenario) Requires() []Feature {
	if (s.Alone || len(s.APIServerFlags) > 0) && !slices.Contains(s.Needs, Disposable) {
		return append(slices.Clone(s.Needs), Disposable)
	}
	return s.Needs
}

// The labels of the catalogue.
const (
	// Reported marks the scenarios taken from five public bug reports, and
	// their two controls.
	Reported = "reported"
	// Control marks a healthy install, which must yield no finding.
	Control = "control"

	// The families of causes.
	Impostor    = "impostor"
	Routing     = "routing"
	Backend     = "backend"
	Protocol    = "protocol"
	Certificate = "certificate"
	Trust       = "trust"
	Versions    = "versions"
	Other       = "other"

	// The kinds of hook, other than admission through a Service.
	Conversion = "conversion"
	Aggregated = "aggregated"
	URL        = "url"
)
