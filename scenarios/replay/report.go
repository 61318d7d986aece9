package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/report"
	"github.com/tenterhook/tenterhook/scenarios"
)

// Report sets a replay beside its capture.
type Report struct {
	// Same says that every comparison, and the causes, came out the same.
	Same bool `json:"same"`
	// Request is the command that shows the first failure.
	Request string `json:"request"`
	// Errors compares the API server's errors for each broken backend, then the
	// complaints of its pods that the diagnosis rests on.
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
	return out.String() + t.Field("Gaps", r.Gaps...)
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

var errNotYet = errors.New("not as captured")

// settle tries until it succeeds or patience runs out. No try is cut short, so
// that what the last one saw can be reported.
func settle(ctx context.Context, patience time.Duration, try func() bool) {
	brief, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_ = kube.Await(brief, func(context.Context) error {
		if try() {
			return nil
		}
		return errNotYet
	})
}

// compareCalls makes each subject's request until it fails as it did.
func (st *staging) compareCalls(ctx context.Context, patience time.Duration) []Comparison {
	var all []Comparison
	for _, s := range st.model.subjects {
		var c Comparison
		if s.captured.Symptom != "" {
			c.Captured = s.hook.Probes.Call.Error
		}
		mustFail := s.finding.Severity == diagnose.Error && !backend.FailsOpen(s.hook)
		start := time.Now()
		settle(ctx, patience, func() bool {
			early := time.Since(start) < routingTime
			var said symptom.Match
			c.Replayed, said = s.try(ctx, st.Stage)
			// A certificate for the host of a URL has gained the name of its Service.
			said.Names = lists.Filter(said.Names, func(name string) bool {
				return slices.Contains(s.captured.Names, name) || !slices.Contains(slices.Collect(maps.Values(st.model.formerHosts)), name)
			})
			c.Same = c.Captured == "" || s.sameFailure(said)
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
func (s *subject) try(ctx context.Context, stage *scenarios.Stage) (text string, said symptom.Match) {
	attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	err := s.request(stage).Try(attempt)
	switch {
	case err == nil:
		return "", said
	case attempt.Err() != nil:
		return "no answer in " + attemptTimeout.String(), said
	}
	said, _ = symptom.Parse(err.Error())
	if s.hook.API != nil && said.Symptom == "" && !strings.Contains(err.Error(), "could not find") {
		said.Symptom = symptom.DiscoveryFailed
	}
	return err.Error(), said
}

// sameFailure compares what failed, and why.
func (s *subject) sameFailure(replayed symptom.Match) bool {
	captured := s.captured
	// The kubelet that answers here is another node's.
	names := s.finding.Cause == diagnose.KubeletPortClash || slices.Equal(captured.Names, replayed.Names)
	return names && captured.Symptom == replayed.Symptom && captured.Hook == replayed.Hook && captured.Kind == replayed.Kind &&
		slices.Contains(captured.Clues, symptom.TooEarly) == slices.Contains(replayed.Clues, symptom.TooEarly)
}

var varying = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9][0-9.:TZ-]*` +
	// Go's HTTP client adds these if an error comes at just the wrong moment.
	`|readLoopPeekFailLocked: |net/http: HTTP/1\.x transport connection broken: `)

// loosely is the text of a symptom that matches an error whenever it recurs.
func loosely(text string) string { return varying.ReplaceAllString(text, "...") }

// complaint is a notice, and the workload that it is about.
type complaint struct {
	snapshot.Notice
	workload objectName
	in       scenarios.Source
}

func complaintsIn(snap *snapshot.Snapshot) []complaint {
	var all []complaint
	for _, n := range snap.Namespaces {
		for _, w := range n.Workloads {
			name := objectName{n.Name, w.Name}
			if w.Blocked != nil {
				all = append(all, complaint{*w.Blocked, name, scenarios.Event})
			}
			for _, pod := range backend.PodsOf(n, w) {
				for _, notice := range pod.Notices {
					in := scenarios.Log
					if strings.HasPrefix(notice.Text, "MountVolume") {
						in = scenarios.Event
					} else if !pod.Ready && slices.ContainsFunc(pod.Statuses, func(s snapshot.ContainerStatus) bool { return s.ExitCode != nil }) {
						in = scenarios.CrashLog
					}
					all = append(all, complaint{notice, name, in})
				}
			}
		}
	}
	return all
}

// telling returns the captured complaint that says most about a subject, if its
// stand-in should make it too. Others may be long past.
func (m *model) telling(s *subject) (complaint, bool) {
	for _, c := range complaintsIn(m.snap) {
		i := slices.IndexFunc(m.standIns, func(w *standIn) bool {
			return c.workload == objectName{w.Namespace, w.Name} && slices.Contains(w.hooks, s.hook)
		})
		if i < 0 || c.Symptom == "" {
			continue
		}
		quoted := slices.ContainsFunc(s.finding.Evidence, func(line string) bool { return strings.Contains(line, c.Text) })
		switch m.standIns[i].state {
		case unprovided, refused, rootless:
			if quoted && c.Symptom != symptom.PeerRejectedCert {
				return c, true
			}
		case serving:
			// It is all that shows of a hook that fails open.
			untrusted := slices.ContainsFunc(diagnose.Causes(), func(cause diagnose.Cause) bool {
				return cause.ID == s.finding.Cause && cause.Symptoms[symptom.PeerRejectedCert] > 0
			})
			if c.Symptom == symptom.PeerRejectedCert && backend.FailsOpen(s.hook) && untrusted && s.finding.Severity == diagnose.Error {
				return c, true
			}
		}
	}
	return complaint{}, false
}

// compareComplaints looks for each subject's telling complaint in the replay.
func (st *staging) compareComplaints(ctx context.Context, patience time.Duration) []Comparison {
	var all []Comparison
	for _, s := range st.model.subjects {
		captured, ok := st.model.telling(s)
		if !ok || slices.ContainsFunc(all, func(c Comparison) bool { return c.Captured == captured.Text }) {
			continue
		}
		c := Comparison{Captured: captured.Text}
		settle(ctx, patience, func() bool {
			s.try(ctx, st.Stage)
			snap, err := core.Inspect(ctx, st.Cluster.RESTConfig(), core.Options{Hooks: []string{s.hook.Object}})
			if err != nil {
				c.Replayed = err.Error()
				return false
			}
			for _, replayed := range complaintsIn(snap) {
				if replayed.workload == captured.workload && !c.Same {
					c.Replayed, c.Same = replayed.Text, replayed.Symptom == captured.Symptom && replayed.Secret == captured.Secret
					c.seen = scenarios.Symptom{ID: replayed.Symptom, In: replayed.in, Text: loosely(replayed.Text)}
				}
			}
			return c.Same
		})
		// A scenario looks only in the namespaces that it made.
		if !slices.Contains(st.Namespaces(), captured.workload.namespace) {
			c.seen = scenarios.Symptom{}
		}
		all = append(all, c)
	}
	return all
}

func (st *staging) gaps() []string {
	gaps := append([]string{}, st.model.gaps...)
	captured, err := version.ParseGeneric(st.model.snap.Version)
	if running, _ := version.ParseGeneric(st.Cluster.Version()); err == nil && running != nil && captured.Minor() != running.Minor() {
		gaps = append(gaps, fmt.Sprintf("the capture is of another release of Kubernetes: add --kubernetes %d.%d", captured.Major(), captured.Minor()))
	}
	return gaps
}

func (st *staging) report(ctx context.Context) (*Report, error) {
	r := &Report{Request: st.Request(), Gaps: st.gaps(), Errors: st.compareCalls(ctx, reportPatience)}
	r.Errors = append(r.Errors, st.compareComplaints(ctx, reportPatience)...)
	result, err := core.Diagnose(ctx, st.Cluster.RESTConfig(), core.Options{Hooks: st.Hooks()})
	if err != nil {
		return nil, fmt.Errorf("diagnose the replay: %w", err)
	}
	r.Causes = Comparison{Captured: causesOf(st.model.findings), Replayed: causesOf(result.Findings)}
	r.Causes.Same = r.Causes.Captured == r.Causes.Replayed
	r.Same = r.Causes.Same && !slices.ContainsFunc(r.Errors, func(c Comparison) bool { return !c.Same })
	return r, nil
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
func (st *staging) breakAsCaptured(ctx context.Context, _ *scenarios.Stage) error {
	if err := st.disturb(ctx); err != nil {
		return err
	}
	calls := st.compareCalls(ctx, scenarioPatience)
	complaints := st.compareComplaints(ctx, scenarioPatience)
	for _, c := range slices.Concat(calls, complaints) {
		if !c.Same {
			lines := []string{"the replay differs from the capture", "captured: " + c.Captured, "replayed: " + cmp.Or(c.Replayed, "no error")}
			for _, gap := range st.gaps() {
				lines = append(lines, "gap: "+gap)
			}
			return errors.Join(errors.New(strings.Join(lines, "\n")), context.Cause(ctx))
		}
	}
	// A pod's complaint comes first, because it is nearer to the cause.
	var symptoms []scenarios.Symptom
	for _, c := range slices.Concat(complaints, calls) {
		if c.seen.Text != "" {
			symptoms = append(symptoms, c.seen)
		}
	}
	st.Scenario.Symptoms = append(symptoms, st.Scenario.Symptoms...)
	return nil
}
