package local

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"github.com/tenterhook/tenterhook/harness/local/internal/controlplane"
	"github.com/tenterhook/tenterhook/harness/local/internal/network"
	"github.com/tenterhook/tenterhook/harness/local/internal/node"
	"github.com/tenterhook/tenterhook/harness/local/internal/socket"
	"github.com/tenterhook/tenterhook/internal/rundir"
	"github.com/tenterhook/tenterhook/scenarios"
)

// startTimeout is for a machine that is very busy. An idle one takes seconds.
const startTimeout = 3 * time.Minute

type cluster struct {
	dir     *rundir.Dir
	version string
	network *network.Network
	plane   *controlplane.ControlPlane

	// stops undo the start, and run last to first.
	stops    []func()
	closing  sync.Once
	closeErr error
}

func (c *cluster) logDir() string { return filepath.Join(c.dir.Path, "logs") }

func (c *cluster) start(ctx context.Context, programs string, apiServerFlags map[string]string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, fmt.Errorf("not ready after %s", startTimeout))
	defer cancel()
	if err := os.Mkdir(c.logDir(), 0o700); err != nil {
		return err
	}
	if err := c.startNetwork(ctx); err != nil {
		return err
	}
	c.plane = controlplane.New(controlplane.Config{
		Name: c.dir.Name(), Dir: c.dir.Path, LogDir: c.logDir(),
		Binaries: programs, APIServerFlags: apiServerFlags,
	})
	c.stops = append(c.stops, c.plane.Stop)
	if err := c.plane.StartAPIServer(ctx); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.plane.StartControllers(ctx) })
	group.Go(func() error { return c.startNode(ctx) })
	return group.Wait()
}

func (c *cluster) startNetwork(ctx context.Context) error {
	listener, err := socket.Bind(filepath.Join(c.dir.Path, controlplane.EgressSocket), func(path string) (net.Listener, error) {
		return net.Listen("unix", path)
	})
	if err != nil {
		return fmt.Errorf("open the API server's way out: %w", err)
	}
	c.network = network.New()
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var serving sync.WaitGroup
	serving.Go(func() { c.network.ServeEgress(ctx, listener) })
	c.stops = append(c.stops, serving.Wait, cancel)
	return nil
}

func (c *cluster) startNode(ctx context.Context) error {
	log, err := os.Create(filepath.Join(c.logDir(), "node.log"))
	if err != nil {
		return err
	}
	c.stops = append(c.stops, func() { log.Close() })
	api, err := c.plane.NodeConfig(network.NodeName)
	if err != nil {
		return err
	}
	running, err := node.Start(ctx, node.Config{
		API: api, APIAddress: c.plane.Address, ClientCA: c.plane.CA(),
		Version: c.version, Network: c.network, Log: log,
	})
	if err != nil {
		return err
	}
	c.stops = append(c.stops, running.Stop)
	return nil
}

func (c *cluster) RESTConfig() *rest.Config          { return c.plane.RESTConfig() }
func (c *cluster) Kubeconfig() string                { return c.plane.Kubeconfig() }
func (c *cluster) Version() string                   { return c.version }
func (c *cluster) Image(name string) string          { return name }
func (c *cluster) Supports(f scenarios.Feature) bool { return Backend{}.Supports(f) }

func (c *cluster) CutConnections(_ context.Context, namespace string) error {
	c.network.CutConnections(namespace)
	return nil
}

func (c *cluster) DropPackets(_ context.Context, namespace string) (func(context.Context) error, error) {
	restore := c.network.DropPackets(namespace)
	return func(context.Context) error {
		restore()
		return nil
	}, nil
}

func (c *cluster) ExportLogs(_ context.Context, dir string) error {
	if err := copyFiles(dir, c.logDir()); err != nil {
		return fmt.Errorf("export the logs of %s: %w", c.dir.Name(), err)
	}
	return nil
}

// copyFiles overwrites, which os.CopyFS refuses to do.
func copyFiles(to, from string) error {
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(to, 0o755); err != nil {
		return err
	}
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(from, entry.Name()))
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(to, entry.Name()), data, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// Close needs no time limit: it kills, and waits for nobody's consent.
func (c *cluster) Close(context.Context) error {
	c.closing.Do(func() {
		for _, stop := range slices.Backward(c.stops) {
			stop()
		}
		c.closeErr = c.dir.Remove()
	})
	return c.closeErr
}
