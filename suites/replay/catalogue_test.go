package replay_test

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/bundle"
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/harness/harnesstest"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/scenarios"
	"github.com/tenterhook/tenterhook/scenarios/replay"
	"github.com/tenterhook/tenterhook/suites/internal/setting"
)

// notInBundle lists the scenarios whose user saw something that a capture does not
// keep: a line of the program's own, or the answer to another request than a
// probe's. Their replays must show the captured error, but cannot show that. The
// guide to bug reports names the same ones.
var notInBundle = []string{"crash-loop", "dead-apiservice", "namespace-stuck-terminating", "rule-names-a-kind", "silently-skipped", "slow-fail-open-hooks"}

// capture is a scenario of the catalogue, left broken and saved as a file.
type capture struct {
	stage *scenarios.Stage
	path  string
}

// TestCatalogue captures every scenario, diagnoses the file, and runs it as a
// scenario on another cluster, through to its repair.
func TestCatalogue(t *testing.T) {
	runner := setting.Runner(t)
	dir := t.TempDir()
	var replays []scenarios.Scenario
	t.Run("capture", func(t *testing.T) {
		for _, group := range sharing(runner) {
			for _, c := range captureAll(t, runner, group, dir) {
				replays = append(replays, replayOf(t, c, group[0].APIServerFlags))
			}
		}
	})
	t.Run("replay", func(t *testing.T) { harnesstest.Run(t, runner, replays...) })
}

// sharing parts the catalogue into two clusters. Those that need flags or quiet
// are few, and do not disturb each other.
func sharing(runner harness.Runner) [][]scenarios.Scenario {
	var common, rest []scenarios.Scenario
	for _, s := range scenarios.All() {
		switch {
		case runner.Skips(s) != "":
		case len(s.APIServerFlags) > 0:
			rest = slices.Insert(rest, 0, s)
		case s.Alone:
			rest = append(rest, s)
		default:
			common = append(common, s)
		}
	}
	return [][]scenarios.Scenario{common, rest}
}

func captureAll(t *testing.T, runner harness.Runner, group []scenarios.Scenario, dir string) []capture {
	// A selection by -run may leave a cluster unneeded.
	start := sync.OnceValues(func() (harness.Cluster, error) {
		return harness.Start(t.Context(), runner.Backend, harness.ClusterSpec{Kubernetes: runner.Kubernetes, APIServerFlags: group[0].APIServerFlags})
	})
	var (
		mu       sync.Mutex
		cluster  harness.Cluster
		captures []capture
		subtests sync.WaitGroup
	)
	for _, s := range group {
		subtests.Go(func() {
			t.Run(s.Name, func(t *testing.T) {
				started, err := start()
				must(t, err)
				mu.Lock()
				cluster = started
				mu.Unlock()
				c := captureOne(t, started, s, runner.Seed, dir)
				mu.Lock()
				defer mu.Unlock()
				captures = append(captures, c)
			})
		})
	}
	subtests.Wait()
	if cluster != nil {
		must(t, harness.Close(t.Context(), cluster))
	}
	return captures
}

func captureOne(t *testing.T, cluster harness.Cluster, s scenarios.Scenario, seed int64, dir string) capture {
	ctx, cancel := context.WithTimeout(t.Context(), harness.DefaultTimeout)
	defer cancel()
	stage, _, err := harness.Reproduce(ctx, cluster, s, seed)
	must(t, err)
	live, err := core.Inspect(ctx, cluster.RESTConfig(), core.Options{Hooks: stage.Hooks()})
	must(t, err)
	path := filepath.Join(dir, s.Name+".bundle")
	saved := roundTrip(t, live, path)

	offline := diagnose.Run(saved, plan.Answers{})
	var causes []diagnose.ID
	for _, finding := range offline.Findings {
		causes = append(causes, finding.Cause)
	}
	if !sameCauses(causes, s.Causes()) {
		t.Fatalf("the bundle gives %v, want %v", causes, s.Causes())
	}
	// With the answers too, since they lead to evidence that a plain diagnosis skips.
	for _, answers := range []plan.Answers{{}, stage.Cure().Answers} {
		want, got := asJSON(t, diagnose.Run(live, answers).Findings), asJSON(t, diagnose.Run(saved, answers).Findings)
		if !bytes.Equal(got, want) && !cutShort(string(want), string(got)) {
			t.Errorf("the bundle gives\n%s\nbut the cluster gave\n%s", got, want)
		}
	}
	return capture{stage, path}
}

// cutShort reports whether two texts differ only in lines that a bundle has ended
// early, where they go on in a webhook's own words.
func cutShort(whole, cut string) bool {
	return slices.EqualFunc(strings.Split(whole, "\n"), strings.Split(cut, "\n"), func(a, b string) bool {
		start, _, wasCut := strings.Cut(b, "…")
		return a == b || wasCut && strings.HasPrefix(a, start)
	})
}

func roundTrip(t *testing.T, live *snapshot.Snapshot, path string) *snapshot.Snapshot {
	t.Helper()
	b, err := bundle.New(live)
	must(t, err)
	must(t, b.WriteFile(path))
	saved, err := bundle.Open(path)
	must(t, err)
	if dir := os.Getenv("TENTERHOOK_ARTIFACTS"); dir != "" {
		must(t, b.WriteFile(filepath.Join(dir, filepath.Base(path))))
	}
	return saved
}

// replayOf holds a replay to what its original was written to show, besides what
// it finds in its bundle.
func replayOf(t *testing.T, c capture, flags map[string]string) scenarios.Scenario {
	original := c.stage.Scenario
	s, err := replay.Scenario(c.path)
	must(t, err)
	if !sameCauses(s.Causes(), original.Causes()) {
		t.Errorf("the replay of %s expects %v, want %v", s.Name, s.Causes(), original.Causes())
	}
	if len(s.APIServerFlags) > 0 && !maps.Equal(s.APIServerFlags, flags) {
		t.Errorf("the replay of %s asks for the flags %v, but it was captured with %v", s.Name, s.APIServerFlags, flags)
	}
	// The originals shared a cluster, so their names do not clash.
	s.Alone, s.APIServerFlags = false, flags
	if !slices.Contains(notInBundle, s.Name) {
		s.Symptoms = original.Symptoms
	} else {
		s.Symptoms = lists.Filter(original.Symptoms, func(seen scenarios.Symptom) bool { return seen.In == scenarios.Log })
	}
	s.Prepare = func(stage *scenarios.Stage) error {
		app := c.stage.Fixture.App
		for word, value := range map[string]string{
			"namespace": app.Namespace, "service": app.Service, "host": app.Host(), "secret": app.Secret, "group": app.Group, "node": "...",
		} {
			stage.Define(word, value)
		}
		return nil
	}
	return s
}

func sameCauses(a, b []diagnose.ID) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}

func asJSON(t *testing.T, value any) []byte {
	t.Helper()
	data, err := json.MarshalIndent(value, "", " ")
	must(t, err)
	return data
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
