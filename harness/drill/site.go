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

// site is one cluster, and what the drill has put into it.
type site struct {
	cluster harness.Cluster
	client  *kube.Client
	mapper  *restmapper.DeferredDiscoveryRESTMapper
	// scratch takes the undo records of fixes, which are of no use to the user.
	scratch           string
	namespace         string
	patience, timeout time.Duration

	// foreign are the backends that were there before the release.
	foreign []string
	// released says that helm has been run here.
	released bool
	stored   []stored
	// healthy is the cluster as it was last seen to be so.
	healthy *view
	// marked says that the release is no longer as it was installed.
	marked bool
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
	s := &site{cluster: cluster, namespace: r.Namespace, patience: r.Patience, timeout: r.Timeout}
	r.site, r.result.Kubernetes = s, cluster.Version()
	if s.scratch, err = os.MkdirTemp("", "tenterhook-drill-"); err != nil {
		return err
	}
	if s.client, err = kube.New(cluster.RESTConfig()); err != nil {
		return err
	}
	s.mapper = restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(s.client.Discovery()))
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

// stage is one step on the way to the release under test.
type stage struct {
	name, doing string
	installer   installer
	// needsHooks is set for the release under test: without any, a drill that passed
	// would have proved nothing.
	needsHooks bool
}

func (r *run) stages() []stage {
	stages := []stage{
		{name: CheckPrerequisites, doing: "Installing the prerequisites", installer: r.with},
		{name: CheckInstall, doing: "Installing the release", installer: r.release, needsHooks: true},
	}
	if r.from != nil {
		stages[1] = stage{name: CheckInstall, doing: "Installing the old release", installer: r.from}
	}
	if r.objects != nil {
		stages = append(stages, stage{name: CheckObjects, doing: "Storing the objects", installer: toStore(r.objects)})
	}
	if r.from != nil {
		stages = append(stages, stage{name: CheckUpgrade, doing: "Upgrading", installer: r.release, needsHooks: true})
	}
	return slices.DeleteFunc(stages, func(s stage) bool { return s.installer == nil })
}

// setUp starts a cluster and takes it through the stages, as far as they pass.
func (r *run) setUp(ctx context.Context, record func(context.Context, Check) error) (ok bool, _ error) {
	if err := r.start(ctx); err != nil {
		return false, err
	}
	s := r.site
	for _, stage := range r.stages() {
		r.say("%s", stage.doing)
		start, w := time.Now(), stage.installer.begin(s)
		seen := s.await(ctx, goal{work: w, hooks: stage.needsHooks, quiet: true})
		check := Check{Name: stage.name, Outcome: Passed, Duration: time.Since(start), Findings: seen.findings(), Notes: w.notes}
		if seen.problem != "" {
			check.Outcome, check.Fails, check.Reason = Failed, true, seen.problem
			check.Cause, check.Pods = firstCause(check.Findings), seen.activity.stuck
			return false, record(ctx, check)
		}
		s.healthy = seen
		check.Summary = s.describe(seen.diagnosis)
		if stage.name == CheckPrerequisites {
			s.foreign = s.backends()
		}
		if err := record(ctx, check); err != nil {
			return false, err
		}
	}
	return true, nil
}

func (s *site) describe(diagnosis *diagnose.Result) string {
	text := "no fault in " + prose.Count(diagnosis.Hooks, "hook") + " on " + prose.Count(diagnosis.Backends, "backend")
	if len(s.stored) > 0 {
		text += "; " + prose.Count(len(s.stored), "object") + " intact in every served version"
	}
	return text
}

// backends names those of the release.
func (s *site) backends() []string { return s.ownBackends(s.healthy.snapshot) }

func (s *site) ownBackends(snap *snapshot.Snapshot) []string {
	var names []string
	for _, b := range backend.All(snap) {
		if !slices.Contains(s.foreign, b.Name) {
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
