package harness_test

import (
	"context"
	"encoding/base64"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/harness/internal/idle"
	"github.com/tenterhook/tenterhook/harness/internal/release"
	"github.com/tenterhook/tenterhook/harness/local"
	"github.com/tenterhook/tenterhook/internal/undertest"
	"github.com/tenterhook/tenterhook/scenarios"
)

var (
	shared      harness.Cluster
	startShared = sync.OnceValue(func() (err error) {
		shared, err = harness.Start(context.Background(), local.Backend{}, harness.ClusterSpec{Kubernetes: undertest.Kubernetes()})
		return err
	})
	seeds atomic.Int64
)

func TestMain(m *testing.M) {
	// An example cannot skip itself.
	if flag.Parse(); testing.Short() && flag.Lookup("test.skip").Value.String() == "" {
		if err := flag.Set("test.skip", "^ExampleRunner$"); err != nil {
			log.Fatal(err)
		}
	}
	m.Run()
	if shared == nil {
		return
	}
	if err := shared.Close(context.Background()); err != nil {
		log.Fatal(err)
	}
}

// sharedRunner has a seed of its own, so that tests can run the same scenario.
func sharedRunner(t *testing.T) harness.Runner {
	undertest.NeedsCluster(t)
	if err := startShared(); err != nil {
		t.Fatal(err)
	}
	return harness.Runner{Cluster: shared, Seed: seeds.Add(1), Artifacts: t.TempDir()}
}

// ledger is a back end that hands out the shared cluster, and records its use.
type ledger struct {
	refuse, stuck error

	mu      sync.Mutex
	started []string
	closed  int
}

func (*ledger) Name() string                      { return "test" }
func (*ledger) Supports(f scenarios.Feature) bool { return f == scenarios.Disposable }

func (*ledger) Resolve(_ context.Context, version string) (string, error) {
	switch version {
	case "1.33", "1.33.4":
		return "1.33.4", nil
	case "", "latest", "1.34", "1.34.3":
		return "1.34.3", nil
	}
	return "", errors.New("no such version")
}

func (l *ledger) Start(_ context.Context, spec harness.ClusterSpec) (harness.Cluster, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.started = append(l.started, fmt.Sprint(spec.Kubernetes, " ", spec.APIServerFlags))
	slices.Sort(l.started)
	if l.refuse != nil {
		return nil, l.refuse
	}
	return &lent{shared, l, spec.Kubernetes}, nil
}

type lent struct {
	harness.Cluster
	ledger  *ledger
	version string
}

func (c *lent) Version() string { return c.version }

func (c *lent) Close(ctx context.Context) error {
	c.ledger.mu.Lock()
	defer c.ledger.mu.Unlock()
	c.ledger.closed++
	return errors.Join(ctx.Err(), c.ledger.stuck)
}

func ledgerRunner(t *testing.T) (harness.Runner, *ledger) {
	runner, backend := sharedRunner(t), &ledger{}
	runner.Cluster, runner.Backend = nil, backend
	return runner, backend
}

func outline(results []harness.Result) string {
	var parts []string
	for _, result := range results {
		parts = append(parts, fmt.Sprint(result.Scenario, " ", result.Kubernetes, " ", result.Status))
	}
	return strings.Join(parts, ", ")
}

func TestScenariosGetTheClustersTheyNeed(t *testing.T) {
	t.Parallel()
	runner, backend := ledgerRunner(t)
	flags := map[string]string{"v": "2"}
	// Neither of these two can finish until the other has begun.
	var met sync.WaitGroup
	met.Add(2)
	meet := func(*scenarios.Stage) error { met.Done(); met.Wait(); return nil }

	results, err := runner.Run(t.Context(),
		scenarios.Scenario{Name: "alone", Alone: true},
		scenarios.Scenario{Name: "flags-a", APIServerFlags: flags},
		scenarios.Scenario{Name: "common-a", Prepare: meet},
		scenarios.Scenario{Name: "unsupported", Needs: []scenarios.Feature{scenarios.HostNetwork}},
		scenarios.Scenario{Name: "flags-b", APIServerFlags: flags},
		scenarios.Scenario{Name: "common-b", Prepare: meet},
	)
	if err != nil {
		t.Fatal(err)
	}
	const want = "alone 1.34.3 passed, flags-a 1.34.3 passed, common-a 1.34.3 passed, " +
		"unsupported 1.34.3 skipped, flags-b 1.34.3 passed, common-b 1.34.3 passed"
	if outline(results) != want {
		t.Fatalf("got %v", results)
	}
	if !strings.Contains(results[3].Reason, string(scenarios.HostNetwork)) {
		t.Errorf("skipped because it %s", results[3].Reason)
	}
	if want := []string{"1.34.3 map[]", "1.34.3 map[]", "1.34.3 map[v:2]"}; !slices.Equal(backend.started, want) || backend.closed != 3 {
		t.Errorf("started %q and closed %d, want %q all closed", backend.started, backend.closed, want)
	}
	if saved, _ := os.ReadDir(runner.Artifacts); len(saved) > 0 {
		t.Errorf("saved %v though nothing failed", saved)
	}
}

func TestRunVersions(t *testing.T) {
	t.Parallel()
	runner, backend := ledgerRunner(t)
	if _, err := runner.RunVersions(t.Context(), []string{"1.33", "nonsense"}, idle.Failing("a")); err == nil || len(backend.started) > 0 {
		t.Errorf("a bad version gave %v after starting %q", err, backend.started)
	}

	var said []string
	runner.Progress = func(message string) { said = append(said, message) }
	results, err := runner.RunVersions(t.Context(), []string{"1.33", "latest", "1.34"}, idle.Failing("a"))
	if got := outline(results); err != nil || got != "a 1.33.4 failed, a 1.34.3 failed" {
		t.Errorf("got %s, %v", got, err)
	}
	if !slices.Contains(said, "Kubernetes latest is 1.34.3") {
		t.Errorf("said only %q", said)
	}
}

func TestClustersThatFailAreErrors(t *testing.T) {
	t.Parallel()
	runner, backend := ledgerRunner(t)
	backend.refuse = errors.New("no engine")
	if results, err := runner.Run(t.Context(), idle.Failing("a")); !errors.Is(err, backend.refuse) || len(results) > 0 {
		t.Errorf("failed start: got %v, %v", results, err)
	}
	backend.refuse, backend.stuck = nil, errors.New("a finalizer blocks clean-up")
	if results, err := runner.Run(t.Context(), idle.Failing("a")); !errors.Is(err, backend.stuck) || len(results) != 1 {
		t.Errorf("failed clean-up: got %v, %v", results, err)
	}
}

func TestAnUnavailableVersionIsLookedForOnce(t *testing.T) {
	t.Parallel()
	runner, backend := ledgerRunner(t)
	backend.refuse = release.ErrUnavailable
	_, err := runner.Run(t.Context(), scenarios.Scenario{Name: "a"}, scenarios.Scenario{Name: "b", Alone: true})
	if !errors.Is(err, backend.refuse) || len(backend.started) != 1 {
		t.Errorf("got %v after starting %q", err, backend.started)
	}
}

func TestAnInterruptedRunClosesEvenWhatItWouldKeep(t *testing.T) {
	t.Parallel()
	runner, backend := ledgerRunner(t)
	kept := 0
	runner.Keep = func(harness.Cluster, []harness.Result) { kept++ }
	if _, err := runner.Run(t.Context(), idle.Failing("a")); err != nil || kept != 1 || backend.closed != 0 {
		t.Fatalf("kept %d and closed %d: %v", kept, backend.closed, err)
	}

	ctx, interrupt := context.WithCancel(t.Context())
	results, err := runner.Run(ctx, scenarios.Scenario{Name: "b", Prepare: func(*scenarios.Stage) error { interrupt(); return nil }})
	if !errors.Is(err, context.Canceled) || len(results) > 0 || kept != 1 || backend.closed != 1 {
		t.Errorf("got %v, kept %d and closed %d: %v", results, kept, backend.closed, err)
	}
}

func TestAnInterruptionDoesNotHideAFailedCleanUp(t *testing.T) {
	t.Parallel()
	runner, backend := ledgerRunner(t)
	backend.stuck = errors.New("a finalizer blocks clean-up")
	ctx, interrupt := context.WithCancel(t.Context())
	_, err := runner.Run(ctx, scenarios.Scenario{Name: "a", Prepare: func(*scenarios.Stage) error { interrupt(); return nil }})
	if !errors.Is(err, backend.stuck) || errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestBadScenariosAreRefused(t *testing.T) {
	t.Parallel()
	for want, list := range map[string][]scenarios.Scenario{
		"DNS label":    {{Name: "../up"}},
		"listed twice": {{Name: "a"}, {Name: "a"}},
	} {
		runner, backend := ledgerRunner(t)
		if _, err := runner.Run(t.Context(), list...); err == nil || !strings.Contains(err.Error(), want) || len(backend.started) > 0 {
			t.Errorf("want %q before any start, got %v", want, err)
		}
	}
}

func TestAPanicFailsOnlyItsScenario(t *testing.T) {
	t.Parallel()
	results, err := sharedRunner(t).Run(t.Context(), scenarios.Scenario{Name: "a", Prepare: func(*scenarios.Stage) error { panic("oops") }})
	if err != nil || !strings.HasPrefix(results[0].Reason, "panic: oops") {
		t.Errorf("got %v, %v", results, err)
	}
}

func TestAFailureIsSavedWithoutSecrets(t *testing.T) {
	t.Parallel()
	const marker = "hunter2-is-the-password"
	var key []byte
	wrong := scenarios.CNOnlyCert
	wrong.Cause = "something-else"
	wrong.Install = func(ctx context.Context, s *scenarios.Stage) error {
		key = s.Fixture.Secret.Data[s.Fixture.App.KeyKey]
		return errors.Join(scenarios.InstallFixtures(ctx, s), s.Client.Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: s.Fixture.App.Namespace, Name: "planted",
				Annotations: map[string]string{corev1.LastAppliedConfigAnnotation: marker},
			},
			StringData: map[string]string{"password": marker},
		}))
	}
	runner := sharedRunner(t)
	results, err := runner.Run(t.Context(), wrong)
	if err != nil || results[0].Step != harness.StepDiagnose {
		t.Fatalf("got %v, %v", results, err)
	}

	saved := map[string]string{}
	err = filepath.WalkDir(runner.Artifacts, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		saved[path] = string(content)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for pattern, want := range map[string]string{
		"result.txt": "expected something-else", "objects.yaml": "password: (not saved)", "events.txt": "ScalingReplicaSet",
		"*_webhook.log": "bad certificate", "diagnosis.json": "cert-no-san", "../_cluster/kube-apiserver.log": "",
	} {
		paths, _ := filepath.Glob(filepath.Join(results[0].Artifacts, pattern))
		if len(paths) != 1 || !strings.Contains(saved[paths[0]], want) {
			t.Errorf("want one %s with %q, got %q", pattern, want, paths)
		}
	}
	encode := base64.StdEncoding.EncodeToString
	for path, content := range saved {
		for _, secret := range []string{marker, encode([]byte(marker)), "PRIVATE KEY", encode(key)} {
			if strings.Contains(content, secret) {
				t.Errorf("%s holds %.30s", path, secret)
			}
		}
	}
}
