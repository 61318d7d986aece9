// Package replay rebuilds a captured failure in a throw-away cluster, so that a
// bundle from a bug report runs as a scenario.
//
// The registrations, Services and workloads keep their names. Fixture servers
// stand in for the user's programs and behave as those were seen to, under new
// certificates with the same names, issuers and validity relative to now.
//
// What is built follows from the evidence alone. The bundle's diagnosis says which
// hooks to call and what to expect, so a replay can contradict it.
//
// A bundle is a stranger's file, so no object is copied from it. Each is written
// afresh: it has none of the bundle's images, commands, host paths or rights,
// and no address outside the cluster.
package replay

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tenterhook/tenterhook/core/bundle"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/scenarios"
)

// Replay is a captured failure that can be rebuilt any number of times.
type Replay struct {
	// whole has every captured fault, and curable those that one cure repairs.
	whole, curable *scope
}

// Scenario returns the scenario of the bundle in a file, named after the file.
func Scenario(path string) (scenarios.Scenario, error) {
	r, err := Open(path)
	if err != nil {
		return scenarios.Scenario{}, err
	}
	return r.Scenario(), nil
}

// Open returns the replay of the bundle in a file, named after the file.
func Open(path string) (*Replay, error) {
	snap, err := bundle.Open(path)
	if err != nil {
		return nil, err
	}
	r, err := New(strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)), snap)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return r, nil
}

// New returns the replay of a Snapshot, which it leaves as it is.
func New(name string, snap *snapshot.Snapshot) (*Replay, error) {
	whole, err := newScope(dnsLabel(name), snap, nil)
	if err != nil {
		return nil, err
	}
	r := &Replay{whole, whole}
	if others := whole.curedOtherwise(); len(others) > 0 {
		r.curable, err = newScope(whole.name, snap, others)
	}
	return r, err
}

var notInLabel = regexp.MustCompile(`[^a-z0-9]+`)

// maxName leaves room for a prefix within a DNS label.
const maxName = 50

func dnsLabel(name string) string {
	name = notInLabel.ReplaceAllString(strings.ToLower(name), "-")
	if name = strings.Trim(name[:min(len(name), maxName)], "-"); name == "" {
		return "bundle"
	}
	return name
}

// Scenario passes if the captured error shows again, the diagnosis gives the
// causes that it gives for the bundle, and the repair works.
//
// It asks for a cluster of its own, because it uses the captured names.
func (r *Replay) Scenario() scenarios.Scenario {
	s := r.curable.scenario()
	s.Install = func(ctx context.Context, stage *scenarios.Stage) error {
		run, err := r.curable.on(stage)
		if err != nil {
			return err
		}
		// These steps need what was installed on this very stage.
		stage.Scenario.Break = run.breakAsCaptured
		run.prepareCure()
		return run.install(ctx)
	}
	return s
}

// scenario is all of the scenario that does not depend on a stage.
func (sc *scope) scenario() scenarios.Scenario {
	m := sc.model
	s := scenarios.Scenario{
		Name:    sc.name,
		Summary: "A capture of " + m.snap.Taken.UTC().Format(time.DateOnly),
		Labels:  []string{"replay"},
		Alone:   true,
		Stuck:   slices.ContainsFunc(m.standIns, func(s *standIn) bool { return s.state != serving }),
		Request: m.allRequests,
		Cure:    sc.cure(),
		Check:   m.requests[0].checkEnforced,
		Caveat:  sc.caveat(),
	}
	if m.snap.Version != "" {
		s.Summary += ", on Kubernetes " + m.snap.Version
	}
	for i, finding := range sc.findings {
		if i == 0 {
			s.Cause = finding.Cause
		} else {
			s.Also = append(s.Also, finding.Cause)
		}
	}
	if len(m.cutOff) > 0 || slices.ContainsFunc(m.requests, (*request).intermittent) {
		s.Needs = append(s.Needs, scenarios.NetworkFaults)
	}
	if slices.ContainsFunc(m.standIns, func(s *standIn) bool { return s.onKubeletPort }) {
		s.Needs = append(s.Needs, scenarios.HostNetwork)
	}
	// Only an API server that picks endpoints itself can say that there are none.
	if slices.ContainsFunc(m.requests, func(r *request) bool { return r.captured.Symptom == symptom.NoEndpoints }) {
		s.APIServerFlags = map[string]string{"enable-aggregator-routing": "true"}
	}
	return s
}

// Requirements is a scenario that does nothing, and asks of a cluster what
// [Replay.Reproduce] needs.
func (r *Replay) Requirements() scenarios.Scenario { return r.whole.scenario() }

// Reproduce rebuilds the failure and leaves the cluster broken. Unlike the
// scenario, it does not fail when the replay differs from the capture, but
// reports it. The cluster must be a throw-away one.
func (r *Replay) Reproduce(ctx context.Context, cluster scenarios.Cluster) (*Report, error) {
	stage, err := r.Requirements().Stage(cluster, 0)
	if err != nil {
		return nil, err
	}
	run, err := r.whole.on(stage)
	if err != nil {
		return nil, err
	}
	if err := run.install(ctx); err != nil {
		return nil, err
	}
	if err := run.injectFaults(ctx); err != nil {
		return nil, err
	}
	return run.report(ctx)
}
