package specs_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/harness/local"
	"github.com/tenterhook/tenterhook/harness/specs"
	"github.com/tenterhook/tenterhook/scenarios"
)

// The first process starts the cluster, and every process joins it. The version is
// as in "1.33", or empty for the default.
func ExampleStartCluster() {
	SynchronizedBeforeSuite(
		func(ctx SpecContext) []byte { return specs.StartCluster(ctx, local.Backend{}, version) },
		func(handle []byte) { cluster = specs.JoinCluster(handle) },
	)
}

// Cluster is the one that the suite has started or joined.
func ExampleScenarios() {
	Describe("webhooks", Label("e2e"), func() {
		specs.Scenarios(func() harness.Runner {
			return harness.Runner{Cluster: cluster, Backend: local.Backend{}}
		}, scenarios.NodeIPCert, scenarios.Firewalled)
	})
}

func ExampleHaveHealthyWebhooks() {
	It("installs working webhooks", func(ctx SpecContext) {
		stage, _, err := harness.Reproduce(ctx, cluster, scenarios.HealthyAdmission, 0)
		Expect(err).NotTo(HaveOccurred())

		Eventually(cluster).WithTimeout(time.Minute).Should(specs.HaveHealthyWebhooks(stage.Hooks()...))
	})
}

func ExampleHaveWebhookFault() {
	It("has a certificate with no SAN", func(ctx SpecContext) {
		stage, _, err := harness.Reproduce(ctx, cluster, scenarios.CNOnlyCert, 0)
		Expect(err).NotTo(HaveOccurred())

		Expect(cluster).To(specs.HaveWebhookFault(diagnose.CertNoSAN, stage.Hooks()...))
	})
}
