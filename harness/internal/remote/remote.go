// Package remote lends a cluster to other processes of the same user. A
// kubeconfig is not enough for that: network faults are injected by the process
// that started the cluster.
package remote

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/rpc"
	"os"
	"path/filepath"
	"sync"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/scenarios"
)

// Serve offers a cluster at an address for [Dial], until stop is called.
func Serve(cluster harness.Cluster) (address string, stop func() error, err error) {
	// Not beside the kubeconfig, since a socket's path must be short.
	dir, err := os.MkdirTemp("", "tenterhook-")
	if err != nil {
		return "", nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	server := rpc.NewServer()
	var listener net.Listener
	if err = server.RegisterName("Cluster", &service{ctx: ctx, cluster: cluster}); err == nil {
		listener, err = net.Listen("unix", filepath.Join(dir, "s"))
	}
	if err != nil {
		cancel()
		return "", nil, errors.Join(fmt.Errorf("share the cluster: %w", err), os.RemoveAll(dir))
	}
	go func() {
		// Unlike this loop, rpc.Server.Accept logs the listener's end.
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go server.ServeConn(conn)
		}
	}()
	return listener.Addr().String(), func() error {
		cancel()
		return errors.Join(listener.Close(), os.RemoveAll(dir))
	}, nil
}

// Identity is what never changes about a cluster.
type Identity struct {
	Kubeconfig, Version string
	SideBySide          int
}

// service has the method set that package rpc asks for.
type service struct {
	ctx     context.Context
	cluster harness.Cluster

	mu       sync.Mutex
	restores []func(context.Context) error
}

func (s *service) Identify(_ bool, id *Identity) error {
	*id = Identity{s.cluster.Kubeconfig(), s.cluster.Version(), harness.SideBySide(s.cluster)}
	return nil
}

func (s *service) Supports(feature scenarios.Feature, ok *bool) error {
	*ok = s.cluster.Supports(feature)
	return nil
}

func (s *service) Image(name string, image *string) error {
	*image = s.cluster.Image(name)
	return nil
}

func (s *service) CutConnections(namespace string, _ *bool) error {
	return s.cluster.CutConnections(s.ctx, namespace)
}

func (s *service) DropPackets(namespace string, ticket *int) error {
	restore, err := s.cluster.DropPackets(s.ctx, namespace)
	s.mu.Lock()
	defer s.mu.Unlock()
	*ticket, s.restores = len(s.restores), append(s.restores, restore)
	return err
}

func (s *service) Restore(ticket int, _ *bool) error {
	s.mu.Lock()
	restore := s.restores[ticket]
	s.mu.Unlock()
	return restore(s.ctx)
}

func (s *service) ExportLogs(dir string, _ *bool) error { return s.cluster.ExportLogs(s.ctx, dir) }

// Dial returns the cluster that is served at an address.
func Dial(address string) (harness.Cluster, error) {
	client, err := rpc.Dial("unix", address)
	if err != nil {
		return nil, fmt.Errorf("join the shared cluster: %w", err)
	}
	c := &borrowed{client: client}
	if err = client.Call("Cluster.Identify", true, &c.id); err == nil {
		c.config, err = clientcmd.BuildConfigFromFlags("", c.id.Kubeconfig)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("join the shared cluster: %w", err), client.Close())
	}
	return c, nil
}

type borrowed struct {
	client *rpc.Client
	id     Identity
	config *rest.Config
}

func (c *borrowed) RESTConfig() *rest.Config { return rest.CopyConfig(c.config) }
func (c *borrowed) Version() string          { return c.id.Version }
func (c *borrowed) SideBySide() int          { return c.id.SideBySide }
func (c *borrowed) Kubeconfig() string       { return c.id.Kubeconfig }

// Supports says yes if the owner cannot be asked, so that the scenario fails on
// the lost cluster instead of being quietly skipped.
func (c *borrowed) Supports(feature scenarios.Feature) (ok bool) {
	return c.client.Call("Cluster.Supports", feature, &ok) != nil || ok
}

func (c *borrowed) Image(name string) (image string) {
	if c.client.Call("Cluster.Image", name, &image) != nil {
		return name
	}
	return image
}

func (c *borrowed) CutConnections(ctx context.Context, namespace string) error {
	return c.call(ctx, "CutConnections", namespace, nil)
}

func (c *borrowed) DropPackets(ctx context.Context, namespace string) (func(context.Context) error, error) {
	var ticket int
	if err := c.call(ctx, "DropPackets", namespace, &ticket); err != nil {
		return nil, err
	}
	return func(ctx context.Context) error { return c.call(ctx, "Restore", ticket, nil) }, nil
}

func (c *borrowed) ExportLogs(ctx context.Context, dir string) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	return c.call(ctx, "ExportLogs", dir, nil)
}

// Close leaves the cluster to its owner.
func (c *borrowed) Close(context.Context) error {
	if err := c.client.Close(); !errors.Is(err, rpc.ErrShutdown) {
		return err
	}
	return nil
}

func (c *borrowed) call(ctx context.Context, method string, argument, reply any) error {
	select {
	case call := <-c.client.Go("Cluster."+method, argument, reply, nil).Done:
		return call.Error
	case <-ctx.Done():
		return ctx.Err()
	}
}
