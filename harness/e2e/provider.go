// Package e2e fits tenterhook into sigs.k8s.io/e2e-framework: any back end as a
// cluster provider, and scenarios as features.
//
//	var provider = e2e.NewProvider(local.Backend{})
//	var testenv = env.NewParallel().
//		Setup(envfuncs.CreateCluster(provider, "webhooks")).
//		Finish(envfuncs.DestroyCluster("webhooks"))
//
//	func TestMain(m *testing.M) { os.Exit(testenv.Run(m)) }
//
//	func TestWebhooks(t *testing.T) {
//		testenv.TestInParallel(t, provider.Features(scenarios.All()...)...)
//	}
package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/e2e-framework/klient"
	"sigs.k8s.io/e2e-framework/pkg/types"

	"github.com/tenterhook/tenterhook/harness"
)

var errNoCluster = errors.New("the provider has no cluster; call envfuncs.CreateCluster in the environment's Setup")

// Provider is an E2EClusterProvider for one cluster of a back end. It never
// writes the user's kubeconfig, and never adopts a cluster that it did not start.
type Provider struct {
	// Runner runs the features. Its Cluster is set while the provider has one.
	Runner harness.Runner
	path   string
}

var _ types.E2EClusterProvider = (*Provider)(nil)

// NewProvider returns a provider that starts its cluster with a back end.
func NewProvider(backend harness.Backend) *Provider {
	return &Provider{Runner: harness.Runner{Backend: backend}}
}

// SetDefaults does nothing: the back end has its own.
func (p *Provider) SetDefaults() types.E2EClusterProvider { return p }

// WithName does nothing. Back ends choose names that are unique on the machine,
// so that two test runs do not collide.
func (p *Provider) WithName(string) types.E2EClusterProvider { return p }

// WithVersion sets the version of Kubernetes, as [harness.Backend.Resolve] takes
// it.
func (p *Provider) WithVersion(version string) types.E2EClusterProvider {
	p.Runner.Kubernetes = version
	return p
}

// WithPath makes Create fail, since no back end is a program to be found.
func (p *Provider) WithPath(path string) types.E2EClusterProvider {
	p.path = path
	return p
}

// WithOpts applies options.
func (p *Provider) WithOpts(opts ...types.ClusterOpts) types.E2EClusterProvider {
	for _, opt := range opts {
		opt(p)
	}
	return p
}

// Create starts the cluster and returns the path of its kubeconfig.
func (p *Provider) Create(ctx context.Context, args ...string) (string, error) {
	if len(args) > 0 || p.path != "" {
		return "", p.errConfigure("arguments or a program's path")
	}
	if p.Runner.Cluster != nil {
		return "", errors.New("the provider already has a cluster; use one provider for each")
	}
	cluster, err := harness.Start(ctx, p.Runner.Backend, harness.ClusterSpec{Kubernetes: p.Runner.Kubernetes, Progress: p.Runner.Progress})
	if err != nil {
		return "", err
	}
	p.Runner.Cluster = cluster
	return cluster.Kubeconfig(), nil
}

// CreateWithConfig is Create, and refuses a file: that is the back end's to take.
func (p *Provider) CreateWithConfig(ctx context.Context, configFile string) (string, error) {
	if configFile != "" {
		return "", p.errConfigure("a configuration file")
	}
	return p.Create(ctx)
}

func (p *Provider) errConfigure(what string) error {
	return fmt.Errorf("the provider does not take %s; set the fields of the %s back end instead", what, p.Runner.Backend.Name())
}

// WaitForControlPlane returns at once, as Create has already waited.
func (p *Provider) WaitForControlPlane(context.Context, klient.Client) error { return nil }

// GetKubeconfig returns the path of the cluster's kubeconfig, or "" with none.
func (p *Provider) GetKubeconfig() string {
	if p.Runner.Cluster == nil {
		return ""
	}
	return p.Runner.Cluster.Kubeconfig()
}

// GenerateKubeconfig returns the path of the cluster's kubeconfig, of which there
// is only one form.
func (p *Provider) GenerateKubeconfig(args ...string) (string, error) {
	switch {
	case len(args) > 0:
		return "", p.errConfigure("arguments")
	case p.Runner.Cluster == nil:
		return "", errNoCluster
	}
	return p.GetKubeconfig(), nil
}

// GetKubectlContext returns the kubeconfig's context, or "" with no cluster.
func (p *Provider) GetKubectlContext() string {
	config, err := clientcmd.LoadFromFile(p.GetKubeconfig())
	if err != nil {
		return ""
	}
	return config.CurrentContext
}

// KubernetesRestConfig returns the administrator's credentials, or nil with no
// cluster.
func (p *Provider) KubernetesRestConfig() *rest.Config {
	if p.Runner.Cluster == nil {
		return nil
	}
	return p.Runner.Cluster.RESTConfig()
}

// ExportLogs saves the logs of the cluster's own components.
func (p *Provider) ExportLogs(ctx context.Context, dest string) error {
	if p.Runner.Cluster == nil {
		return errNoCluster
	}
	if err := os.MkdirAll(dest, 0o755); err != nil {
		return err
	}
	return p.Runner.Cluster.ExportLogs(ctx, dest)
}

// Destroy closes the cluster, if there is one.
func (p *Provider) Destroy(ctx context.Context) error {
	cluster := p.Runner.Cluster
	if cluster == nil {
		return nil
	}
	p.Runner.Cluster = nil
	return harness.Close(ctx, cluster)
}
