// Package existing runs scenarios in a cluster that is already there. It changes
// only what it created, and removes all of that.
package existing

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/tenterhook/tenterhook/fixtures/images"
	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/harness/internal/release"
	"github.com/tenterhook/tenterhook/internal/rundir"
	"github.com/tenterhook/tenterhook/scenarios"
)

const backendName = "existing"

// Backend lends out one cluster.
type Backend struct {
	// Config is required: the current context is never taken for granted.
	Config *rest.Config
	// ImageRegistry is where "tenterhook push-images" put the fixture images.
	// Without it, the nodes must already hold them under their own names.
	ImageRegistry string
}

var _ harness.Backend = Backend{}

// Name implements [harness.Backend].
func (Backend) Name() string { return backendName }

// Supports reports false: every feature disturbs a cluster that others use.
func (Backend) Supports(scenarios.Feature) bool { return false }

// Resolve returns the cluster's version. To ask for another is an error.
func (b Backend) Resolve(ctx context.Context, version string) (string, error) {
	if b.Config == nil {
		return "", errors.New("--backend existing needs its cluster named, with --kubeconfig or --context")
	}
	var query release.Query
	if version != "" {
		var err error
		if query, err = release.Parse(version); err != nil {
			return "", err
		}
	}
	client, err := discovery.NewDiscoveryClientForConfig(b.Config)
	if err != nil {
		return "", fmt.Errorf("connect to %s: %w", b.Config.Host, err)
	}
	server, err := client.ServerVersionWithContext(ctx)
	if err != nil {
		return "", fmt.Errorf("ask %s its version: %w", b.Config.Host, err)
	}
	// Providers add to the version, as in v1.33.4-gke.1200.
	running, err := utilversion.ParseGeneric(server.GitVersion)
	if err != nil {
		return "", fmt.Errorf("read the version of %s: %w", b.Config.Host, err)
	}
	if !query.Allows(running.String()) {
		return "", fmt.Errorf("the cluster at %s runs Kubernetes %s, not %s; leave out --kubernetes", b.Config.Host, running, query)
	}
	return running.String(), nil
}

// Start implements [harness.Backend]. It creates nothing in the cluster.
func (b Backend) Start(ctx context.Context, spec harness.ClusterSpec) (harness.Cluster, error) {
	if len(spec.APIServerFlags) > 0 {
		return nil, unsupported(scenarios.Disposable)
	}
	c := &cluster{}
	var err error
	if b.ImageRegistry != "" {
		if c.registry, err = images.ParseRegistry(b.ImageRegistry); err != nil {
			return nil, err
		}
	}
	if c.version, err = b.Resolve(ctx, spec.Kubernetes); err != nil {
		return nil, err
	}
	c.config = rest.CopyConfig(b.Config)
	if c.dir, err = rundir.Create(backendName); err != nil {
		return nil, err
	}
	if c.guard, err = newGuard(c.config, c.dir.Path); err == nil {
		err = writeKubeconfig(c.config, c.Kubeconfig())
	}
	if err != nil {
		return nil, errors.Join(err, c.dir.Remove())
	}
	if c.registry == "" {
		spec.Report("No --image-registry: expecting the nodes to hold the fixture images")
	}
	spec.Report(fmt.Sprintf("Using the cluster at %s, Kubernetes %s", c.config.Host, c.version))
	return c, nil
}

type cluster struct {
	config   *rest.Config
	version  string
	registry images.Registry
	dir      *rundir.Dir
	guard    *guard

	closing sync.Mutex
}

// RESTConfig returns credentials whose writes pass through the guard.
func (c *cluster) RESTConfig() *rest.Config {
	config := rest.CopyConfig(c.config)
	config.ContentType = runtime.ContentTypeJSON // which the guard can edit
	config.Wrap(c.guard.wrap)
	return config
}

// Kubeconfig is for people and other programs, and so bypasses the guard.
func (c *cluster) Kubeconfig() string { return filepath.Join(c.dir.Path, kubeconfigFile) }

func (c *cluster) Version() string { return c.version }

func (c *cluster) Supports(feature scenarios.Feature) bool { return Backend{}.Supports(feature) }

func (c *cluster) Image(name string) string {
	if c.registry == "" {
		return name
	}
	return c.registry.Image(name)
}

func (c *cluster) CutConnections(context.Context, string) error {
	return unsupported(scenarios.NetworkFaults)
}

func (c *cluster) DropPackets(context.Context, string) (func(context.Context) error, error) {
	return nil, unsupported(scenarios.NetworkFaults)
}

// ExportLogs saves nothing: the logs of the cluster's components are not ours.
func (c *cluster) ExportLogs(context.Context, string) error { return nil }

// Close removes what was created. If something is left, so is the record of it,
// for another Close or for [Remove].
func (c *cluster) Close(ctx context.Context) error {
	c.closing.Lock()
	defer c.closing.Unlock()
	c.guard.shut()
	if err := cleanUp(ctx, c.config, c.dir.Path); err != nil {
		return err
	}
	return c.dir.Remove()
}

func unsupported(feature scenarios.Feature) error {
	return fmt.Errorf("this needs %s; use --backend local or kind", feature)
}
