package scenarios_test

import (
	"encoding/json"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"pgregory.net/rapid"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/manifest"
	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/scenarios"
)

// beyondFiles lists the scenarios whose fault ships with the install, but lies in what a
// program does, or in the object that a request carries.
var beyondFiles = []string{
	"crash-loop", "still-starting", "webhooks-switched-off", "slow-webhook", "slow-fail-open-hooks", "tls-turned-off",
	"response-without-uid", "response-is-html", "old-tls-version", "client-cert-required", "converter-refuses",
	"hangs-up-on-apiserver", "match-condition-reads-absent-field",
	"selector-aimed-at-sibling", // Its programs have the names of their Secrets built in.
}

// The catalogue holds a cluster to each scenario's cause. The manifests of the same
// install must give that cause too, under any layout, or else none.
func TestFilesGiveTheCauseThatTheClusterDoes(t *testing.T) {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme, apiregistrationv1.AddToScheme)
	NewWithT(t).Expect(builder.AddToScheme(scheme)).To(Succeed())

	// The objects of the others are not known before they run.
	known := lists.Filter(scenarios.All(), func(s scenarios.Scenario) bool { return s.Install == nil && s.Fixture.Hooks&fixtures.ByURL == 0 })
	for _, s := range known {
		t.Run(s.Name, func(t *testing.T) {
			g, want := NewWithT(t), causesInFiles(s)
			for seed := range int64(layouts) {
				stage, err := s.Stage(nowhere{}, seed)
				g.Expect(err).NotTo(HaveOccurred())
				var files []manifest.File
				for _, object := range rapid.Permutation(stage.Objects()).Example(int(seed)) {
					kinds, _, err := scheme.ObjectKinds(object)
					g.Expect(err).NotTo(HaveOccurred())
					object.GetObjectKind().SetGroupVersionKind(kinds[0])
					data, err := json.Marshal(object)
					g.Expect(err).NotTo(HaveOccurred())
					files = append(files, manifest.File{Name: object.GetName(), Data: data})
				}
				result, err := core.DiagnoseFiles(t.Context(), files, manifest.Options{})
				g.Expect(err).NotTo(HaveOccurred())
				// Fixtures guard a resource of their own namespace, which earns a warning.
				found := lists.Filter(result.Findings, func(f diagnose.Finding) bool {
					return f.Cause != diagnose.SelfDeadlock || f.Severity != diagnose.Warning || slices.Contains(want, f.Cause)
				})
				g.Expect(lists.Map(found, func(f diagnose.Finding) diagnose.ID { return f.Cause })).To(ConsistOf(want), "seed %d: %+v", seed, found)
			}
		})
	}
}

// layouts is how many variations of each install are tried.
const layouts = 20

func causesInFiles(s scenarios.Scenario) []diagnose.ID {
	switch {
	case s.Break != nil || slices.Contains(beyondFiles, s.Name):
		return nil
	case s.Name == scenarios.HTTPConversionServer.Name:
		// Files show that the certificate is absent, but not that the program falls back to HTTP.
		return []diagnose.ID{diagnose.CertSecretMissing}
	}
	return s.Causes()
}
