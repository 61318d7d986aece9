// Package kind is the reference back end: a real kubelet, kube-proxy and
// containers, in a cluster made by kind's library. It needs Docker.
//
// Each cluster has a name and a kubeconfig of its own. The user's kubeconfig and
// other clusters are never touched.
package kind

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/kind/pkg/apis/config/v1alpha4"
	kindcluster "sigs.k8s.io/kind/pkg/cluster"

	"github.com/tenterhook/tenterhook/fixtures/images"
	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/internal/rundir"
	"github.com/tenterhook/tenterhook/scenarios"
)

const backendName = "kind"

// cleanupTimeout bounds the removal of a cluster whose start has failed.
const cleanupTimeout = 2 * time.Minute

// Backend makes kind clusters. The zero value is ready to use.
type Backend struct {
	// Image is the node image. The default is $TENTERHOOK_KIND_IMAGE, then the
	// one that Config names, then kindest/node for the version asked.
	Image string
	// Config is the path of a kind cluster definition. The default is
	// $TENTERHOOK_KIND_CONFIG, then the embedded kind-configs/default.yaml.
	Config string
}

var _ harness.Backend = Backend{}

// Name implements [harness.Backend].
func (Backend) Name() string { return backendName }

// Supports implements [harness.Backend].
func (Backend) Supports(feature scenarios.Feature) bool {
	return feature == scenarios.NetworkFaults || feature == scenarios.HostNetwork || feature == scenarios.Disposable
}

// Start implements [harness.Backend]. What it returns is a [*Cluster].
func (b Backend) Start(ctx context.Context, spec harness.ClusterSpec) (harness.Cluster, error) {
	version, err := b.Resolve(ctx, spec.Kubernetes)
	if err != nil {
		return nil, err
	}
	config, err := b.definition()
	if err != nil {
		return nil, err
	}
	if err := complete(config, version, spec.APIServerFlags); err != nil {
		return nil, err
	}
	arch, err := engineArchitecture(ctx)
	if err != nil {
		return nil, err
	}
	dir, err := rundir.Create(backendName)
	if err != nil {
		return nil, err
	}

	c := &Cluster{
		dir: dir, definition: config, version: version,
		provider: kindcluster.NewProvider(kindcluster.ProviderWithDocker()),
	}
	if err := c.start(ctx, arch, spec.Report); err != nil {
		cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
		// After an interrupt, kind's own error is only an echo of it.
		closeErr := c.Close(cleanup)
		return nil, errors.Join(cmp.Or(context.Cause(ctx), err), closeErr)
	}
	return c, nil
}

// definition loads the cluster's definition, with the chosen image on every node.
func (b Backend) definition() (*v1alpha4.Cluster, error) {
	config, err := loadDefinition(cmp.Or(b.Config, os.Getenv("TENTERHOOK_KIND_CONFIG")))
	if err != nil {
		return nil, err
	}
	for i := range config.Nodes {
		config.Nodes[i].Image = cmp.Or(b.Image, os.Getenv("TENTERHOOK_KIND_IMAGE"), config.Nodes[i].Image)
	}
	return config, nil
}

func (c *Cluster) start(ctx context.Context, arch string, report func(string)) error {
	var fixtures []images.Image
	group, creating := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		fixtures, err = images.Build(creating, arch)
		return err
	})
	group.Go(func() error {
		for _, node := range c.definition.Nodes {
			if err := pullIfAbsent(creating, node.Image, report); err != nil {
				return err
			}
		}
		report(fmt.Sprintf("Creating a kind cluster with Kubernetes %s", c.version))
		return c.create(creating)
	})
	if err := group.Wait(); err != nil {
		return err
	}
	if err := c.connect(ctx); err != nil {
		return err
	}

	report("Loading the fixture images and waiting for the node")
	group, settling := errgroup.WithContext(ctx)
	group.Go(func() error { return c.loadFixtures(settling, fixtures) })
	group.Go(func() error { return c.awaitReady(settling) })
	return group.Wait()
}
