package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/prose"
	"github.com/tenterhook/tenterhook/internal/report"
	"github.com/tenterhook/tenterhook/scenarios"
)

// Report sets a replay beside its capture.
type Report struct {
	// Same says that every comparison, and the causes, came out the same.
	Same bool `json:"same"`
	// Caveat says why the replay proves less, where the capture has no error to compare.
	Caveat string `json:"caveat,omitempty"`
	// Request is the command that shows the first failure.
	Request string `json:"request"`
	// Errors compares the API server's errors for each broken backend, then the
	// events and log lines of its pods that the diagnosis rests on.
	Errors []Comparison `json:"errors"`
	// Causes compares the diagnoses.
	Causes Comparison `json:"causes"`
	// Gaps lists the ways in which the replay is not the captured cluster.
	Gaps []string `json:"gaps"`
}

// Comparison is one thing as it was captured and as it was replayed. Either is
// empty if it was not seen. Both quote a cluster, so escape them.
type Comparison struct {
	Captured string `json:"captured"`
	Replayed string `json:"replayed"`
	// Same disregards addresses, times and the wording of releases and networks.
	// It also holds where the capture has no error to compare with.
	Same bool `json:"same"`

	// seen is what a scenario is to expect.
	seen scenarios.Symptom
}

// Text lays the report out for a terminal.
func (r *Report) Text(t report.Text) string {
	var out strings.Builder
	for _, c := range r.Errors {
		out.WriteString(t.Field("Captured", cmp.Or(c.Captured, "no request failed")) + t.Field("Replayed", cmp.Or(c.Replayed, "no error")) + "\n")
	}
	var verdict string
	switch {
	case slices.ContainsFunc(r.Errors, func(c Comparison) bool { return !c.Same }):
		verdict = t.Bad("✗") + " " + t.Bold("The replayed error differs from the captured one")
	case !r.Causes.Same:
		verdict = t.Bad("✗") + " " + t.Bold("The replay's diagnosis differs from the capture's")
	case !slices.ContainsFunc(r.Errors, func(c Comparison) bool { return c.Captured != "" }):
		verdict = t.Good("✓") + " " + t.Bold("The same diagnosis; the capture has no error to compare")
	default:
		verdict = t.Good("✓") + " " + t.Bold("The same error, and the same diagnosis")
	}
	out.WriteString(verdict + "\n\n")
	if r.Causes.Same {
		out.WriteString(t.Field("Cause", r.Causes.Replayed))
	} else {
		out.WriteString(t.Field("Cause", "captured: "+r.Causes.Captured, "replayed: "+r.Causes.Replayed))
	}
	return out.String() + t.Field("Caveat", r.Caveat) + t.Field("Gaps", r.Gaps...)
}

// How long a replay has to come out as captured, once its pods are in place. A
// person is waiting for the report, but a scenario must hold on a busy machine.
const (
	reportPatience   = 10 * time.Second
	scenarioPatience = 30 * time.Second
	// attemptTimeout outlasts the hooks that the replay leaves slow or silent.
	attemptTimeout = 5 * time.Second
	// routingTime outlasts kube-proxy's catching up with new pods.
	routingTime = 2 * time.Second
)

// unrouted are the symptoms that any backend can have for its first [routingTime].
var unrouted = []symptom.ID{symptom.NoEndpoints, symptom.ConnectionRefused, symptom.NoRoute, symptom.Timeout}

// settle tries until it succeeds or patience runs out. No try is cut short, so
// that what the last one saw can be reported.
func settle(ctx context.Context, patience time.Duration, try func() bool) {
	_ = wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, patience, true, func(context.Context) (bool, error) { return try(), nil })
}

// compareCalls makes each request until it fails as it did.
func (r *run) compareCalls(ctx context.Context, patience time.Duration) []Comparison {
	var all []Comparison
	for _, req := range r.model.requests {
		var c Comparison
		if req.captured.Symptom != "" {
			c.Captured = req.hook.Probes.Call.Error
		}
		mustFail := r.scope.findingOf(req.hook).Severity == diagnose.Error && !backend.FailsOpen(req.hook)
		start := time.Now()
		settle(ctx, patience, func() bool {
			early := time.Since(start) < routingTime
			var said symptom.Match
			c.Replayed, said = req.try(ctx, r.Stage)
			// A certificate for the host of a URL has gained the name of its Service.
			said.Names = lists.Filter(said.Names, func(name string) bool {
				return slices.Contains(req.captured.Names, name) ||
					!slices.ContainsFunc(r.model.snap.Hooks, func(h *snapshot.Hook) bool { return h.URL != "" && h.Service.Host() == name })
			})
			c.Same = c.Captured == "" || req.sameFailure(said)
			c.seen = scenarios.Symptom{ID: said.Symptom, Text: loosely(c.Replayed)}
			switch {
			case c.Captured != "":
				return c.Same
			case !mustFail:
				return c.Replayed == ""
			case early && slices.Contains(unrouted, said.Symptom):
				return false
			default:
				return said.Symptom != ""
			}
		})
		all = append(all, c)
	}
	return all
}

// try makes the request once, and reads the error as a probe would.
func (r *request) try(ctx context.Context, stage *scenarios.Stage) (text string, said symptom.Match) {
	attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	err := r.on(stage).Try(attempt)
	switch {
	case err == nil:
		return "", said
	case attempt.Err() != nil:
		return "no answer in " + attemptTimeout.String(), said
	}
	said, _ = symptom.Parse(err.Error())
	if r.hook.API != nil && said.Symptom == "" && !strings.Contains(err.Error(), "could not find") {
		said.Symptom = symptom.DiscoveryFailed
	}
	return err.Error(), said
}

// sameFailure compares what failed, and why.
func (r *request) sameFailure(replayed symptom.Match) bool {
	captured := r.captured
	// The kubelet that answers here is another node's.
	names := slices.Equal(captured.Names, replayed.Names) || r.facts.BehindKubelet() != nil
	return names && captured.Symptom == replayed.Symptom && captured.Hook == replayed.Hook && captured.Kind == replayed.Kind &&
		slices.Contains(captured.Clues, symptom.TooEarly) == slices.Contains(replayed.Clues, symptom.TooEarly)
}

var varying = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9][0-9.:TZ-]*` +
	// Go's HTTP client adds these if an error comes at just the wrong moment.
	`|readLoopPeekFailLocked: |net/http: HTTP/1\.x transport connection broken: `)

// loosely is the text of a symptom that matches an error whenever it recurs.
func loosely(text string) string { return varying.ReplaceAllString(text, "...") }

// eventsOf lists what was said of a workload's pods, as a scenario would look for it.
func eventsOf(n *snapshot.Namespace, w *snapshot.Workload) []event {
	var all []event
	if w.Blocked != nil {
		all = append(all, event{*w.Blocked, scenarios.Event})
	}
	for _, pod := range backend.PodsOf(n, w) {
		for _, said := range pod.Events {
			in := scenarios.Log
			if strings.HasPrefix(said.Text, "MountVolume") {
				in = scenarios.Event
			} else if !pod.Ready && slices.ContainsFunc(pod.Statuses, func(c snapshot.ContainerStatus) bool { return c.ExitCode != nil }) {
				in = scenarios.CrashLog
			}
			all = append(all, event{said, in})
		}
	}
	return all
}

type event struct {
	snapshot.Event
	in scenarios.Source
}

// expectedEvent returns the captured event that says most about a request, and the
// stand-in that should give it too, or nil. Others may be long past.
func (sc *scope) expectedEvent(req *request) (*standIn, event) {
	evidence := strings.Join(sc.findingOf(req.hook).Evidence, "\n")
	for _, w := range sc.model.standIns {
		if !slices.ContainsFunc(w.hooks, among([]snapshot.HookRef{req.hook.HookRef})) {
			continue
		}
		for _, said := range eventsOf(w.facts.Namespace, w.Workload) {
			switch {
			case said.Symptom == symptom.PeerRejectedCert:
				// It is all that shows of a hook that fails open.
				if w.state == serving && backend.FailsOpen(req.hook) && req.facts.Chain != nil && !req.facts.Working {
					return w, said
				}
			case said.Symptom != "" && w.state != serving && !w.state.forced() && strings.Contains(evidence, said.Text):
				return w, said
			}
		}
	}
	return nil, event{}
}

// compareEvents looks for each request's expected event in the replay.
func (r *run) compareEvents(ctx context.Context, patience time.Duration) []Comparison {
	var all []Comparison
	for _, req := range r.model.requests {
		w, captured := r.scope.expectedEvent(req)
		if w == nil || slices.ContainsFunc(all, func(c Comparison) bool { return c.Captured == captured.Text }) {
			continue
		}
		c := Comparison{Captured: captured.Text}
		settle(ctx, patience, func() bool {
			req.try(ctx, r.Stage)
			snap, err := core.Inspect(ctx, r.Cluster.RESTConfig(), core.Options{Hooks: []string{req.hook.Object}})
			if err != nil {
				c.Replayed = err.Error()
				return false
			}
			n := snap.Namespace(w.Namespace)
			for _, replayed := range eventsOf(n, cmp.Or(lists.LookUp(n.Workloads, w.Key()), &snapshot.Workload{})) {
				c.Replayed, c.seen = replayed.Text, scenarios.Symptom{ID: replayed.Symptom, In: replayed.in, Text: loosely(replayed.Text)}
				if c.Same = replayed.Symptom == captured.Symptom && replayed.Secret == captured.Secret; c.Same {
					break
				}
			}
			return c.Same
		})
		// A scenario looks only in the namespaces that it made.
		if !slices.Contains(r.Namespaces(), w.Namespace) {
			c.seen = scenarios.Symptom{}
		}
		all = append(all, c)
	}
	return all
}

// caveat names the broken hooks for which nothing checks the replay but the rules that
// judged the capture.
func (sc *scope) caveat() string {
	var hooks []*snapshot.Hook
	for _, req := range sc.model.requests {
		if w, _ := sc.expectedEvent(req); w == nil && req.captured.Symptom == "" && sc.model.suspected(req.hook) {
			hooks = append(hooks, req.hook)
		}
	}
	if len(hooks) == 0 {
		return ""
	}
	return "no error of " + prose.HookNames(hooks) + " was captured, so this proves less: only the diagnoses are compared"
}

func (r *run) gaps() []string {
	gaps := append(append([]string{}, r.scope.gaps...), r.model.gaps...)
	captured, err := version.ParseGeneric(r.model.snap.Version)
	if running, _ := version.ParseGeneric(r.Cluster.Version()); err == nil && running != nil && captured.Minor() != running.Minor() {
		gaps = append(gaps, fmt.Sprintf("the capture is of another release of Kubernetes: add --kubernetes %d.%d", captured.Major(), captured.Minor()))
	}
	return gaps
}

func (r *run) report(ctx context.Context) (*Report, error) {
	out := &Report{Caveat: r.scope.caveat(), Request: r.Request(), Gaps: r.gaps(), Errors: r.compareCalls(ctx, reportPatience)}
	out.Errors = append(out.Errors, r.compareEvents(ctx, reportPatience)...)
	result, err := core.Diagnose(ctx, r.Cluster.RESTConfig(), core.Options{Hooks: r.Hooks()})
	if err != nil {
		return nil, fmt.Errorf("diagnose the replay: %w", err)
	}
	out.Causes = Comparison{Captured: causesOf(r.scope.findings), Replayed: causesOf(result.Findings)}
	out.Causes.Same = out.Causes.Captured == out.Causes.Replayed
	out.Same = out.Causes.Same && !slices.ContainsFunc(out.Errors, func(c Comparison) bool { return !c.Same })
	return out, nil
}

func causesOf(findings []diagnose.Finding) string {
	var causes []string
	for _, finding := range findings {
		causes = append(causes, string(finding.Cause))
	}
	slices.Sort(causes)
	return cmp.Or(strings.Join(causes, ", "), "no fault")
}

// breakAsCaptured is a scenario's Break. It fails unless the captured errors show
// again, and makes them the scenario's symptoms, in this cluster's wording.
func (r *run) breakAsCaptured(ctx context.Context, _ *scenarios.Stage) error {
	if err := r.injectFaults(ctx); err != nil {
		return err
	}
	calls := r.compareCalls(ctx, scenarioPatience)
	events := r.compareEvents(ctx, scenarioPatience)
	for _, c := range slices.Concat(calls, events) {
		if !c.Same {
			lines := []string{"the replay differs from the capture", "captured: " + c.Captured, "replayed: " + cmp.Or(c.Replayed, "no error")}
			for _, gap := range r.gaps() {
				lines = append(lines, "gap: "+gap)
			}
			return errors.Join(errors.New(strings.Join(lines, "\n")), context.Cause(ctx))
		}
	}
	// A pod's event comes first, because it is nearer to the cause.
	var symptoms []scenarios.Symptom
	for _, c := range slices.Concat(events, calls) {
		if c.seen.Text != "" {
			symptoms = append(symptoms, c.seen)
		}
	}
	r.Scenario.Symptoms = append(symptoms, r.Scenario.Symptoms...)
	return nil
}
