package scenarios_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/scenarios"
)

// nowhere is enough of a cluster to stage a scenario, which makes no request.
type nowhere struct{ scenarios.Cluster }

func (nowhere) RESTConfig() *rest.Config { return &rest.Config{Host: "https://cluster.invalid"} }
func (nowhere) Image(name string) string { return "registry.invalid/" + name }

func TestEveryCauseHasAScenario(t *testing.T) {
	// These two need software that neither back end has. Their rules are tested on
	// snapshots.
	covered := sets.New(diagnose.NetworkPolicy, diagnose.MeshSidecar)
	for _, s := range scenarios.All() {
		covered.Insert(s.Causes()...)
	}
	declared := sets.New[diagnose.ID]()
	for _, cause := range diagnose.Causes() {
		if cause.Traits&diagnose.FilesOnly == 0 {
			declared.Insert(cause.ID)
		}
	}
	NewWithT(t).Expect(sets.List(covered)).To(ConsistOf(sets.List(declared)))
}

func TestEveryScenarioIsListed(t *testing.T) {
	g := NewWithT(t)
	files, err := filepath.Glob("*.go")
	g.Expect(err).NotTo(HaveOccurred())
	var written, listed []string
	for _, file := range files {
		source, err := os.ReadFile(file)
		g.Expect(err).NotTo(HaveOccurred())
		for _, match := range regexp.MustCompile(`(?m)^var \w+ = Scenario\{\s+Name: +"(.+)"`).FindAllSubmatch(source, -1) {
			written = append(written, string(match[1]))
		}
	}
	for _, s := range scenarios.All() {
		listed = append(listed, s.Name)
	}
	g.Expect(listed).To(ConsistOf(written))
}

func TestScenariosDescribeThemselves(t *testing.T) {
	for _, s := range scenarios.All() {
		t.Run(s.Name, func(t *testing.T) {
			g := NewWithT(t)
			g.Expect(s.Summary).NotTo(BeEmpty())
			summarised, byHand := s.Cure.Summary != "", s.Cure.ByHand != nil
			g.Expect(summarised).To(Equal(byHand), "a cure by hand says what it is")
			for label, applies := range map[string]bool{
				scenarios.Control:    s.Cause == "",
				scenarios.Conversion: s.Fixture.Hooks&fixtures.Conversion != 0,
				scenarios.Aggregated: s.Fixture.Hooks&fixtures.Aggregated != 0,
				scenarios.URL:        s.Fixture.Hooks&fixtures.ByURL != 0,
			} {
				g.Expect(slices.Contains(s.Labels, label)).To(Equal(applies), "label %s", label)
			}
		})
	}
}

// Scenarios share clusters, across seeds too.
func TestSeedsGiveValidAndDistinctFixtures(t *testing.T) {
	g := NewWithT(t)
	namespaces, layouts := sets.New[string](), sets.New[fixtures.Layout]()
	const seeds = 5
	for _, s := range scenarios.All() {
		for seed := range int64(seeds) {
			stage, err := s.Stage(nowhere{}, seed)
			g.Expect(err).NotTo(HaveOccurred())
			app := stage.Fixture.App
			g.Expect(validation.IsDNS1123Label(app.Namespace)).To(BeEmpty())
			g.Expect(validation.IsDNS1035Label(app.Service)).To(BeEmpty())
			g.Expect(namespaces.Has(app.Namespace)).To(BeFalse(), "namespace %s is used twice", app.Namespace)
			g.Expect(stage.Fixture.Container().Image).To(HavePrefix("registry.invalid/"))
			g.Expect(stage.Request()).To(ContainSubstring("kubectl "))
			namespaces.Insert(app.Namespace)
			layouts.Insert(app.Layout)

			again, err := s.Stage(nowhere{}, seed)
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(again.Fixture.App).To(Equal(app), "a seed must give the same fixture each time")
		}
	}
	g.Expect(layouts.Len()).To(BeNumerically(">", len(scenarios.All())*(seeds-1)*3/4))
}

func TestSymptomFollowsTheRelease(t *testing.T) {
	g := NewWithT(t)
	symptom := scenarios.Symptom{Text: "old", Since: map[string]string{"1.9": "newer", "1.36": "newest"}}
	for version, want := range map[string]string{"1.8.4": "old", "1.9.0": "newer", "1.35.4": "newer", "v1.36.0-eks-4c6976": "newest"} {
		g.Expect(symptom.On(version)).To(Equal(want), version)
	}
	g.Expect(scenarios.Symptom{Since: map[string]string{"soon": ""}}.On("1.34.3")).Error().To(HaveOccurred())
}
