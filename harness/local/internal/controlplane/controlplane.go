// Package controlplane runs etcd, kube-apiserver and kube-controller-manager,
// with all their files in one directory.
package controlplane

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/harness/internal/ready"
	"github.com/tenterhook/tenterhook/harness/local/internal/binaries"
	"github.com/tenterhook/tenterhook/harness/local/internal/process"
)

const (
	loopback       = "127.0.0.1"
	kubeconfigFile = "kubeconfig"
	pollInterval   = 20 * time.Millisecond
	portAttempts   = 5
)

// Config describes a control plane.
type Config struct {
	// Name is the cluster's name in its kubeconfig.
	Name string
	// Dir receives every file, and LogDir the logs. Both exist.
	Dir, LogDir string
	// Binaries is the absolute path of the directory with the two programs.
	Binaries       string
	APIServerFlags map[string]string
}

// ControlPlane is started in two steps, so that the node can start beside the
// controllers.
type ControlPlane struct {
	Config
	// Address is where the API server listens.
	Address string

	ca     *pki.Pair
	admin  *rest.Config
	client kubernetes.Interface
	stops  []func()
}

// New returns a control plane that has yet to be started. Stop it even if
// starting fails.
func New(config Config) *ControlPlane { return &ControlPlane{Config: config} }

// StartAPIServer returns once etcd and the API server are ready.
func (c *ControlPlane) StartAPIServer(ctx context.Context) error {
	if err := errors.Join(c.writeCredentials(), os.WriteFile(c.path(egressFile), []byte(egressConfig), 0o600)); err != nil {
		return fmt.Errorf("configure the API server: %w", err)
	}
	if err := c.startEtcd(ctx); err != nil {
		return err
	}
	// The API server cannot be handed a listener, so another program may take a
	// free port first. It cannot be mistaken for ours: it lacks our CA.
	for attempt := 1; ; attempt++ {
		err := c.tryAPIServer(ctx)
		if err == nil || attempt == portAttempts || !strings.Contains(err.Error(), syscall.EADDRINUSE.Error()) {
			return err
		}
	}
}

func (c *ControlPlane) tryAPIServer(ctx context.Context) error {
	port, err := freePort()
	if err != nil {
		return fmt.Errorf("find a port for the API server: %w", err)
	}
	c.Address = net.JoinHostPort(loopback, port)
	if err := c.connect(); err != nil {
		return fmt.Errorf("make the administrator's credentials: %w", err)
	}
	flags, err := c.apiServerFlags(port)
	if err != nil {
		return err
	}
	return c.run(ctx, binaries.APIServer, flags, func(ctx context.Context) error {
		// Whatever else may hold the port need not answer at all.
		return c.client.Discovery().RESTClient().Get().AbsPath("/readyz").Timeout(5 * time.Second).MaxRetries(0).Do(ctx).Error()
	})
}

func freePort() (string, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(loopback, "0"))
	if err != nil {
		return "", err
	}
	defer listener.Close()
	_, port, err := net.SplitHostPort(listener.Addr().String())
	return port, err
}

func (c *ControlPlane) connect() error {
	kubeconfig, err := c.writeKubeconfig(kubeconfigFile, "kubernetes-admin", masters)
	if err != nil {
		return err
	}
	if c.admin, err = clientcmd.NewDefaultClientConfig(*kubeconfig, nil).ClientConfig(); err != nil {
		return err
	}
	c.admin.QPS = -1
	c.client, err = kubernetes.NewForConfig(c.admin)
	return err
}

// StartControllers returns once a pod in the default namespace would be
// admitted and find the cluster's CA.
func (c *ControlPlane) StartControllers(ctx context.Context) error {
	if _, err := c.writeKubeconfig(controllerManagerKubeconfig, "system:kube-controller-manager"); err != nil {
		return fmt.Errorf("make the controller manager's credentials: %w", err)
	}
	return c.run(ctx, binaries.ControllerManager, controllerManagerFlags(), func(ctx context.Context) error {
		return ready.ForPods(ctx, c.client)
	})
}

// run starts a program and waits until check stops failing.
func (c *ControlPlane) run(ctx context.Context, program string, flags map[string]string, check func(context.Context) error) error {
	log, err := os.Create(c.logPath(program))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(filepath.Join(c.Binaries, program))
	for _, name := range slices.Sorted(maps.Keys(flags)) {
		cmd.Args = append(cmd.Args, "--"+name+"="+flags[name])
	}
	// Nothing is inherited: HTTPS_PROXY would redirect their connections.
	cmd.Env = []string{"GOGC=300"}
	cmd.Dir, cmd.Stdout, cmd.Stderr = c.Dir, log, log
	child, err := process.Start(cmd)
	if err != nil {
		return err
	}
	c.onStop(child.Kill)

	for {
		err := check(ctx)
		switch {
		case child.Exited():
			return fmt.Errorf("%s exited: %s", program, c.exitReason(program))
		case err == nil:
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("wait for %s: %w; its last log line: %s", program, context.Cause(ctx), c.exitReason(program))
		case <-time.After(pollInterval):
		}
	}
}

// exitReason is the line of a log that is likeliest to say why it ends.
func (c *ControlPlane) exitReason(program string) string {
	log, err := os.ReadFile(c.logPath(program))
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	for _, line := range lines {
		// These are followed by a usage message or a stack trace.
		if strings.HasPrefix(line, "Error: ") || strings.HasPrefix(line, "panic: ") {
			return line
		}
	}
	return lines[len(lines)-1]
}

// RESTConfig returns a copy of the administrator's credentials.
func (c *ControlPlane) RESTConfig() *rest.Config { return rest.CopyConfig(c.admin) }

// NodeConfig returns credentials under a node's name. They are unrestricted,
// because the local node is also the scheduler and kube-proxy.
func (c *ControlPlane) NodeConfig(node string) (*rest.Config, error) {
	pair, err := pki.Issue(client("system:node:"+node, "system:nodes", masters), c.ca)
	if err != nil {
		return nil, err
	}
	config := c.RESTConfig()
	config.CertData, config.KeyData = pair.CertPEM, pair.KeyPEM
	return config, nil
}

// CA is the issuer of the cluster's client certificates.
func (c *ControlPlane) CA() *x509.Certificate { return c.ca.Cert }

// Kubeconfig is the path of the administrator's kubeconfig.
func (c *ControlPlane) Kubeconfig() string { return c.path(kubeconfigFile) }

// Stop ends whatever was started.
func (c *ControlPlane) Stop() {
	for _, stop := range slices.Backward(c.stops) {
		stop()
	}
	c.stops = nil
}

func (c *ControlPlane) onStop(stop func())      { c.stops = append(c.stops, stop) }
func (c *ControlPlane) path(name string) string { return filepath.Join(c.Dir, name) }

func (c *ControlPlane) logPath(program string) string {
	return filepath.Join(c.LogDir, program+".log")
}
