package kind

import (
	"context"
	"fmt"
	"path/filepath"
	"runtime"
	"sync"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/kind/pkg/apis/config/v1alpha4"
	kindcluster "sigs.k8s.io/kind/pkg/cluster"
	"sigs.k8s.io/kind/pkg/cluster/nodes"
	"sigs.k8s.io/kind/pkg/cluster/nodeutils"

	"github.com/tenterhook/tenterhook/internal/rundir"
	"github.com/tenterhook/tenterhook/scenarios"
)

// Cluster is a running kind cluster.
type Cluster struct {
	dir        *rundir.Dir
	definition *v1alpha4.Cluster
	version    string
	provider   *kindcluster.Provider

	config               *rest.Config
	client               kubernetes.Interface
	nodes, controlPlanes []nodes.Node

	closing sync.Mutex
	// watchdog is set for as long as there may be containers of ours.
	watchdog *watchdog
}

// Name is the cluster's name to kind, as in "kind get nodes --name".
func (c *Cluster) Name() string { return c.dir.Name() }

// Kubeconfig implements [harness.Cluster].
func (c *Cluster) Kubeconfig() string { return filepath.Join(c.dir.Path, "kubeconfig") }

// RESTConfig implements [scenarios.Cluster].
func (c *Cluster) RESTConfig() *rest.Config { return rest.CopyConfig(c.config) }

// Version is what the API server said of itself.
func (c *Cluster) Version() string { return c.version }

// Supports implements [scenarios.Cluster].
func (c *Cluster) Supports(feature scenarios.Feature) bool { return Backend{}.Supports(feature) }

// Image returns the name unchanged: the nodes hold the images under their own names.
func (c *Cluster) Image(name string) string { return name }

// SideBySide is how many scenarios the runner should have at work at once. Real
// containers are dear: with more, none ends sooner and each nears its timeout.
func (c *Cluster) SideBySide() int { return min(8*runtime.NumCPU(), 32) }

// ExportLogs saves what "kind export logs" would.
func (c *Cluster) ExportLogs(ctx context.Context, dir string) error {
	err := context.Cause(ctx)
	if err == nil {
		err = c.provider.CollectLogs(c.Name(), dir)
	}
	if err != nil {
		return fmt.Errorf("export the logs of kind cluster %s: %w", c.Name(), err)
	}
	return nil
}

// Close deletes the cluster. If that fails, its directory stays, so that
// "tenterhook down" finds it.
func (c *Cluster) Close(ctx context.Context) error {
	c.closing.Lock()
	defer c.closing.Unlock()
	if c.watchdog != nil {
		if err := Remove(ctx, c.Name()); err != nil {
			return err
		}
		c.watchdog.stop()
		c.watchdog = nil
	}
	return c.dir.Remove()
}

// connect finds the nodes and the API server, and holds it to the version asked.
func (c *Cluster) connect(ctx context.Context) (err error) {
	if c.nodes, err = c.provider.ListInternalNodes(c.Name()); err != nil {
		return withCommandOutput(err)
	}
	if c.controlPlanes, err = nodeutils.ControlPlaneNodes(c.nodes); err != nil {
		return withCommandOutput(err)
	}
	if c.config, err = clientcmd.BuildConfigFromFlags("", c.Kubeconfig()); err != nil {
		return fmt.Errorf("read the cluster's kubeconfig: %w", err)
	}
	c.config.QPS = -1 // the cluster is ours alone
	client, err := kubernetes.NewForConfig(c.config)
	if err != nil {
		return err
	}
	c.client = client

	server, err := client.ServerVersionWithContext(ctx)
	if err != nil {
		return fmt.Errorf("ask the API server its version: %w", err)
	}
	held, err := parseBuild(server.GitVersion)
	if err != nil {
		return fmt.Errorf("read the API server's version: %w", err)
	}
	if held.Exact != c.version {
		return wrongVersion(controlPlaneImage(c.definition), held.Exact, c.version)
	}
	return nil
}
