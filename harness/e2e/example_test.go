package e2e_test

import (
	"sigs.k8s.io/e2e-framework/pkg/envfuncs"

	"github.com/tenterhook/tenterhook/harness/e2e"
	"github.com/tenterhook/tenterhook/harness/local"
	"github.com/tenterhook/tenterhook/scenarios"
)

// This goes in TestMain, before testenv.Run.
func ExampleNewProvider() {
	provider = e2e.NewProvider(local.Backend{})
	testenv.Setup(envfuncs.CreateCluster(provider, "webhooks"))
	testenv.Finish(envfuncs.DestroyCluster("webhooks"))
}

// This is the body of a test function, whose argument is t.
func ExampleProvider_Features() {
	testenv.TestInParallel(t, provider.Features(scenarios.NodeIPCert, scenarios.HealthyConversion)...)
}
