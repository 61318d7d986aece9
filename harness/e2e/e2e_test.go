package e2e_test

import (
	"context"
	"errors"
	"flag"
	"io/fs"
	"log"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/e2e-framework/pkg/env"
	"sigs.k8s.io/e2e-framework/pkg/envconf"
	"sigs.k8s.io/e2e-framework/pkg/features"

	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/harness/e2e"
	"github.com/tenterhook/tenterhook/harness/local"
	"github.com/tenterhook/tenterhook/internal/undertest"
	"github.com/tenterhook/tenterhook/scenarios"
)

var (
	testenv  = env.NewParallel()
	provider *e2e.Provider
	t        *testing.T
)

func TestMain(m *testing.M) {
	ExampleNewProvider()
	if flag.Parse(); testing.Short() {
		os.Exit(m.Run())
	}
	provider.WithVersion(undertest.Kubernetes())
	var kubeconfig string
	testenv.Setup(func(ctx context.Context, config *envconf.Config) (context.Context, error) {
		kubeconfig = config.KubeconfigFile()
		return ctx, nil
	})
	status := testenv.Run(m)
	if _, err := os.Stat(kubeconfig); !errors.Is(err, fs.ErrNotExist) {
		log.Fatalf("the cluster of %s was not destroyed", kubeconfig)
	}
	os.Exit(status)
}

func TestExample(test *testing.T) {
	undertest.NeedsCluster(test)
	var passed sync.Map
	provider.Runner.Report = func(result harness.Result) { passed.Store(result.Scenario, result.Status == harness.Passed) }
	t = test
	ExampleProvider_Features()
	if ok, _ := passed.Load(scenarios.NodeIPCert.Name); ok != true {
		test.Error("node-ip-cert was not run")
	}
}

func TestTheClusterHasTheVersionAsked(t *testing.T) {
	undertest.NeedsCluster(t)
	want, err := local.Backend{}.Resolve(t.Context(), undertest.Kubernetes())
	if got := provider.Runner.Cluster.Version(); err != nil || got != want {
		t.Errorf("got %s, want %s: %v", got, want, err)
	}
}

func TestTheFrameworksOwnClientWorks(t *testing.T) {
	undertest.NeedsCluster(t)
	testenv.Test(t, features.New("nodes").Assess("list", func(ctx context.Context, t *testing.T, config *envconf.Config) context.Context {
		var nodes corev1.NodeList
		if err := config.Client().Resources().List(ctx, &nodes); err != nil || len(nodes.Items) != 1 {
			t.Errorf("got %d nodes: %v", len(nodes.Items), err)
		}
		return ctx
	}).Feature())
	if provider.GetKubectlContext() == "" || provider.KubernetesRestConfig() == nil {
		t.Error("the provider does not describe its cluster")
	}
}

func TestFeaturesCarryLabels(t *testing.T) {
	labels := provider.Features(scenarios.NodeIPCert)[0].Labels()[e2e.LabelKey]
	if !slices.Equal(labels, scenarios.NodeIPCert.Labels) {
		t.Errorf("got %q", labels)
	}
}

func TestWhatCannotBeHonouredIsRefused(t *testing.T) {
	undertest.NeedsCluster(t)
	_, withPath := e2e.NewProvider(local.Backend{}).WithPath("bin/kind").Create(t.Context())
	_, withFile := e2e.NewProvider(local.Backend{}).CreateWithConfig(t.Context(), "kind.yaml")
	_, withVersion := e2e.NewProvider(local.Backend{}).WithVersion("newest").Create(t.Context())
	_, twice := provider.Create(t.Context())
	for want, err := range map[string]error{
		"a program's path": withPath, "a configuration file": withFile, "not a Kubernetes version": withVersion, "already has": twice,
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
