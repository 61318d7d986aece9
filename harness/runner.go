// Package harness runs scenarios: it installs each, breaks it, reproduces the
// user's error, has package core diagnose and repair it, and verifies the cure.
//
// A [Runner] returns results and errors, and never asserts. Packages specs
// (Ginkgo), harnesstest (go test) and e2e (e2e-framework) turn its results into
// tests; packages local, kind and existing give it clusters.
package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/util/workqueue"

	"github.com/tenterhook/tenterhook/harness/internal/release"
	"github.com/tenterhook/tenterhook/internal/prose"
	"github.com/tenterhook/tenterhook/internal/rundir"
	"github.com/tenterhook/tenterhook/scenarios"
)

// DefaultTimeout bounds each step of a scenario unless [Runner.Timeout] does.
const DefaultTimeout = 2 * time.Minute

// Runner runs scenarios on one version of Kubernetes. It needs a Backend, a
// Cluster, or both.
type Runner struct {
	// Backend starts the clusters, which are closed when the run ends.
	Backend Backend
	// Kubernetes is as [Backend.Resolve] takes it. Cluster's version overrides it.
	Kubernetes string
	// Cluster, if set, is used for the scenarios that can share one, and is left
	// running. Their objects stay in it, so to run one there twice, change Seed.
	Cluster Cluster

	// Seed, unless zero, varies the fixtures' names, ports and layout.
	Seed int64
	// Timeout bounds each step of a scenario. The default is [DefaultTimeout].
	Timeout time.Duration
	// Artifacts is the directory for what is saved of a failure. The default is a
	// new temporary one, which is made only if a scenario fails.
	Artifacts string

	// The functions below are optional, and are never called concurrently.

	// Progress is told what is being done, a short line at a time.
	Progress func(message string)
	// Report is given each result as soon as it is known.
	Report func(Result)
	// Keep is given each cluster that would have been closed, with the results of
	// its scenarios, and becomes its owner. An interrupted run keeps nothing more.
	Keep func(Cluster, []Result)
}

// Run runs scenarios side by side and returns their results in the order given.
//
// A scenario that fails is a result, not an error. The error says that the run
// was interrupted, or that a cluster could not be started or removed; scenarios
// that did not get to finish then have no result.
func (r Runner) Run(ctx context.Context, list ...scenarios.Scenario) ([]Result, error) {
	if err := validate(list); err != nil {
		return nil, err
	}
	version, err := r.version(ctx)
	if err != nil {
		return nil, err
	}
	// Undo records are the run's own. If it is killed, the down command finds them.
	state, err := rundir.Create("undo")
	if err != nil {
		return nil, err
	}
	r.Kubernetes = version
	run := &run{Runner: r, state: state.Path, artifacts: artifactRoot(r.Artifacts, version), led: make(chan struct{}), results: map[string]Result{}}
	err = errors.Join(run.all(ctx, list), state.Remove())

	var results []Result
	for _, s := range list {
		if result, ok := run.results[s.Name]; ok {
			results = append(results, result)
		}
	}
	return results, err
}

// RunVersions is [Runner.Run] on each version in turn. It resolves them all
// before it starts anything, and a version that cannot be started does not stop
// the others.
func (r Runner) RunVersions(ctx context.Context, versions []string, list ...scenarios.Scenario) ([]Result, error) {
	if r.Backend == nil || r.Cluster != nil {
		return nil, errors.New("to run on several versions, give the Runner a Backend and no Cluster")
	}
	var resolved []string
	for _, asked := range versions {
		version, err := resolve(ctx, r.Backend, asked, r.Progress)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(resolved, version) {
			resolved = append(resolved, version)
		}
	}
	var all []Result
	var errs []error
	for _, r.Kubernetes = range resolved {
		results, err := r.Run(ctx, list...)
		all, errs = append(all, results...), append(errs, err)
		if ctx.Err() != nil {
			break
		}
	}
	return all, joinDistinct(ctx, errs)
}

// joinDistinct gives each error once, since what stops one cluster, such as a
// missing Docker, stops them all. An interruption is reported only if there is
// nothing worse, such as a clean-up that failed.
func joinDistinct(ctx context.Context, errs []error) error {
	var distinct []error
	for _, err := range errs {
		if err == nil || ctx.Err() != nil && errors.Is(err, ctx.Err()) {
			continue
		}
		if !slices.ContainsFunc(distinct, func(earlier error) bool { return earlier.Error() == err.Error() }) {
			distinct = append(distinct, err)
		}
	}
	return cmp.Or(errors.Join(distinct...), ctx.Err())
}

func (r Runner) version(ctx context.Context) (string, error) {
	switch {
	case r.Cluster != nil:
		return r.Cluster.Version(), nil
	case r.Backend != nil:
		return resolve(ctx, r.Backend, r.Kubernetes, r.Progress)
	}
	return "", errors.New("the Runner has neither a Backend nor a Cluster")
}

// Skips returns the reason why a scenario would be skipped, or "" if it can run.
func (r Runner) Skips(s scenarios.Scenario) string {
	var supports func(scenarios.Feature) bool
	var place string
	switch {
	case r.Cluster != nil && shares(s):
		supports, place = r.Cluster.Supports, "this cluster"
	case r.Backend != nil:
		supports, place = r.Backend.Supports, "the "+r.Backend.Name()+" back end"
	default:
		return "needs a cluster of its own, and the Runner has no Backend to start one"
	}
	for _, feature := range s.Requires() {
		if !supports(feature) {
			return fmt.Sprintf("needs %s, which %s cannot give it", feature, place)
		}
	}
	return ""
}

// shares reports whether a scenario can run on any cluster, beside others.
func shares(s scenarios.Scenario) bool { return !s.Alone && len(s.APIServerFlags) == 0 }

// validate checks names, which become namespaces and directories.
func validate(list []scenarios.Scenario) error {
	seen := sets.New[string]()
	for _, s := range list {
		if len(validation.IsDNS1123Label(s.Name)) > 0 {
			return fmt.Errorf("scenario %q: a name must be a DNS label, such as expired-ca", s.Name)
		}
		if seen.Has(s.Name) {
			return fmt.Errorf("scenario %q is listed twice", s.Name)
		}
		seen.Insert(s.Name)
	}
	return nil
}

// group parts scenarios by the cluster they run on. The common one comes first.
func group(list []scenarios.Scenario) [][]scenarios.Scenario {
	var groups [][]scenarios.Scenario
	for _, s := range list {
		n := slices.IndexFunc(groups, func(g []scenarios.Scenario) bool {
			return !s.Alone && !g[0].Alone && maps.Equal(s.APIServerFlags, g[0].APIServerFlags)
		})
		switch {
		case n >= 0:
			groups[n] = append(groups[n], s)
		case shares(s):
			groups = slices.Insert(groups, 0, []scenarios.Scenario{s})
		default:
			groups = append(groups, []scenarios.Scenario{s})
		}
	}
	return groups
}

// run is one call of [Runner.Run].
type run struct {
	Runner
	state     string
	artifacts func() (string, error)

	// leader is set by the first cluster to start, which then closes led.
	leader atomic.Bool
	led    chan struct{}
	// leaderErr is how its start failed, if that came before its first word.
	leaderErr error
	// announce says, once, that scenarios are running.
	announce func()

	mu      sync.Mutex
	results map[string]Result
}

func (r *run) all(ctx context.Context, list []scenarios.Scenario) error {
	var runnable []scenarios.Scenario
	for _, s := range list {
		if reason := r.Skips(s); reason != "" {
			r.finish(Result{Scenario: s.Name, Kubernetes: r.Kubernetes, Status: Skipped, Reason: reason})
		} else {
			runnable = append(runnable, s)
		}
	}
	r.announce = sync.OnceFunc(func() {
		r.say(fmt.Sprintf("Running %s on Kubernetes %s", prose.Count(len(runnable), "scenario"), r.Kubernetes))
	})

	groups := group(runnable)
	errs := make([]error, len(groups))
	// A control plane keeps a core busy while it starts, and mostly waits after.
	workers := min(runtime.GOMAXPROCS(0)+1, 8)
	workqueue.ParallelizeUntil(ctx, workers, len(groups), func(n int) { errs[n] = r.onCluster(ctx, groups[n]) })
	return joinDistinct(ctx, errs)
}

// onCluster runs scenarios that can share a cluster.
func (r *run) onCluster(ctx context.Context, members []scenarios.Scenario) (err error) {
	results := make([]Result, len(members))
	cluster := r.Cluster
	if cluster == nil || !shares(members[0]) {
		cluster, err = r.start(ctx, members[0].APIServerFlags)
		if err != nil {
			return cmp.Or(ctx.Err(), err)
		}
		defer func() { err = errors.Join(err, r.release(ctx, cluster, results)) }()
	}
	r.announce()

	workqueue.ParallelizeUntil(ctx, SideBySide(cluster), len(members), func(n int) {
		s := members[n]
		results[n] = newTrial(r.Runner, cluster, s, filepath.Join(r.state, s.Name)).run(ctx, r.artifacts)
		// To be interrupted is not to fail.
		if results[n].Status != Failed || ctx.Err() == nil {
			r.finish(results[n])
		}
	})
	return r.saveClusterLogs(ctx, cluster, members[0], results)
}

// start starts a cluster. Only the first tells of its progress, and the others
// wait for its first word, so that any download is its to make and to show.
func (r *run) start(ctx context.Context, flags map[string]string) (Cluster, error) {
	spec := ClusterSpec{Kubernetes: r.Kubernetes, APIServerFlags: flags}
	if !r.leader.CompareAndSwap(false, true) {
		if <-r.led; errors.Is(r.leaderErr, release.ErrUnavailable) {
			return nil, r.leaderErr // To search every source again would only take as long.
		}
		return r.Backend.Start(ctx, spec)
	}
	var once sync.Once
	lead := func(err error) {
		once.Do(func() {
			r.leaderErr = err
			close(r.led)
		})
	}
	spec.Progress = func(message string) {
		r.say(message)
		lead(nil)
	}
	cluster, err := r.Backend.Start(ctx, spec)
	lead(err)
	return cluster, err
}

func (r *run) release(ctx context.Context, cluster Cluster, results []Result) error {
	if r.Keep == nil || ctx.Err() != nil {
		if ctx.Err() != nil || !cluster.Supports(scenarios.Disposable) {
			r.say("Cleaning up") // Someone is waiting for this, or it is slow.
		}
		return Close(ctx, cluster)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Keep(cluster, results)
	return nil
}

func (r *run) say(message string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.Progress != nil {
		r.Progress(message)
	}
}

func (r *run) finish(result Result) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.results[result.Scenario] = result
	if r.Report != nil {
		r.Report(result)
	}
}
