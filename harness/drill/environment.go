package drill

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/restmapper"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/prose"
)

// environment is one cluster, and what the drill has put into it.
type environment struct {
	cluster harness.Cluster
	client  *kube.Client
	mapper  *restmapper.DeferredDiscoveryRESTMapper
	// scratch takes the undo records of fixes, which are of no use to the user.
	scratch           string
	namespace         string
	patience, timeout time.Duration

	// prerequisites are the backends that were there before the release.
	prerequisites []string
	// released says that helm has been run here.
	released bool
	stored   []stored
	// healthy is the cluster as it was last seen to be so.
	healthy *view
	// altered says that the release is no longer as it was installed.
	altered bool
}

// imageLoader is a cluster that can run a project's own images.
type imageLoader interface {
	LoadImages(ctx context.Context, images ...string) error
}

func (r *run) start(ctx context.Context) error {
	cluster, err := harness.Start(ctx, r.Backend, harness.ClusterSpec{Kubernetes: r.Kubernetes, Progress: r.Progress})
	if err != nil {
		return err
	}
	e := &environment{cluster: cluster, namespace: r.Namespace, patience: r.Patience, timeout: r.Timeout}
	r.env, r.result.Kubernetes = e, cluster.Version()
	if e.scratch, err = os.MkdirTemp("", "tenterhook-drill-"); err != nil {
		return err
	}
	if e.client, err = kube.New(cluster.RESTConfig()); err != nil {
		return err
	}
	e.mapper = restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(e.client.Discovery()))
	if len(r.Images) == 0 {
		return nil
	}
	loader, ok := cluster.(imageLoader)
	if !ok {
		return fmt.Errorf("the %s back end cannot load images; use kind", r.Backend.Name())
	}
	r.say("Loading %s", prose.Count(len(r.Images), "image"))
	return loader.LoadImages(ctx, r.Images...)
}

// step is one step on the way to the release under test.
type step struct {
	name, doing string
	installer   installer
	// needsHooks is set for the release under test: without any, a drill that passed
	// would have proved nothing.
	needsHooks bool
}

func (r *run) steps() []step {
	steps := []step{
		{name: CheckPrerequisites, doing: "Installing the prerequisites", installer: r.with},
		{name: CheckInstall, doing: "Installing the release", installer: r.release, needsHooks: true},
	}
	if r.from != nil {
		steps[1] = step{name: CheckInstall, doing: "Installing the old release", installer: r.from}
	}
	if r.objects != nil {
		store := func(e *environment) *task { return e.applying(r.objects, &e.stored) }
		steps = append(steps, step{name: CheckObjects, doing: "Storing the objects", installer: store})
	}
	if r.from != nil {
		steps = append(steps, step{name: CheckUpgrade, doing: "Upgrading", installer: r.release, needsHooks: true})
	}
	return slices.DeleteFunc(steps, func(s step) bool { return s.installer == nil })
}

// setUp starts a cluster and takes it through the steps, as far as they pass.
func (r *run) setUp(ctx context.Context, record func(context.Context, Check) error) (ok bool, _ error) {
	if err := r.start(ctx); err != nil {
		return false, err
	}
	e := r.env
	for _, step := range r.steps() {
		r.say("%s", step.doing)
		start, t := time.Now(), step.installer(e)
		seen := e.await(ctx, goal{task: t, hooks: step.needsHooks, quiet: true})
		check := Check{Name: step.name, Outcome: Passed, Duration: time.Since(start), Findings: seen.findings(), Notes: t.notes}
		if seen.problem != "" {
			check.Outcome, check.Fails, check.Reason = Failed, true, seen.problem
			check.Cause, check.Pods = firstCause(check.Findings), seen.activity.stuck
			return false, record(ctx, check)
		}
		e.healthy = seen
		check.Summary = e.describe(seen.diagnosis)
		if step.name == CheckPrerequisites {
			e.prerequisites = e.backends()
		}
		if err := record(ctx, check); err != nil {
			return false, err
		}
	}
	return true, nil
}

func (e *environment) describe(diagnosis *diagnose.Result) string {
	text := "no fault in " + prose.Count(diagnosis.Hooks, "hook") + " on " + prose.Count(diagnosis.Backends, "backend")
	if len(e.stored) > 0 {
		text += "; " + prose.Count(len(e.stored), "object") + " intact in every served version"
	}
	return text
}

// backends names those of the release.
func (e *environment) backends() []string { return e.ownBackends(e.healthy.snapshot) }

func (e *environment) ownBackends(snap *snapshot.Snapshot) []string {
	var names []string
	for _, b := range backend.All(snap) {
		if !slices.Contains(e.prerequisites, b.Name) {
			names = append(names, b.Name)
		}
	}
	// Each port of a Service is a backend to core.
	return slices.Compact(names)
}

func firstCause(findings []diagnose.Finding) diagnose.ID {
	if len(findings) == 0 {
		return ""
	}
	return findings[0].Cause
}
