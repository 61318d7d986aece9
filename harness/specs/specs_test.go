package specs_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/types"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/harness/internal/idle"
	"github.com/tenterhook/tenterhook/harness/specs"
	"github.com/tenterhook/tenterhook/internal/undertest"
	"github.com/tenterhook/tenterhook/scenarios"
)

var (
	version string
	cluster harness.Cluster
)

func TestExamples(t *testing.T) {
	undertest.NeedsCluster(t)
	version = undertest.Kubernetes()
	RegisterFailHandler(Fail)
	ExampleStartCluster()
	ExampleScenarios()
	ExampleHaveHealthyWebhooks()
	ExampleHaveWebhookFault()
	ReportAfterEach(func(spec SpecReport) {
		if spec.LeafNodeText == scenarios.NodeIPCert.Name && spec.State == types.SpecStatePassed {
			took := func(step string) OmegaMatcher { return HaveField("Message", MatchRegexp(`^%s took \d`, step)) }
			Expect(spec.SpecEvents.WithType(types.SpecEventByStart)).To(HaveExactElements(
				took("install"), took("break"), took("reproduce"), took("diagnose"), took("repair"), took("verify")))
		}
	})
	RunSpecs(t, "examples")
}

// TestChild is run by TestFiltersChooseWhatRunsSideBySide. No scenario ends
// before as many have begun as the parent expects.
func TestChild(t *testing.T) {
	expected := strings.Fields(os.Getenv("EXPECTED"))
	if len(expected) == 0 {
		t.Skip("it fails on purpose")
	}
	var begun sync.WaitGroup
	begun.Add(len(expected))
	list := []scenarios.Scenario{idle.Failing("ant", "red"), idle.Failing("bee", "red", "big"), idle.Failing("cat", "big")}
	for n, s := range list {
		list[n].Prepare = func(stage *scenarios.Stage) error {
			fmt.Printf("\nbegan %s\n", s.Name)
			begun.Done()
			begun.Wait()
			return s.Prepare(stage)
		}
	}
	Describe("zoo", Label("outer"), func() {
		specs.Scenarios(func() harness.Runner { return harness.Runner{Cluster: idle.Cluster{}, Artifacts: t.TempDir()} }, list...)
	})
	RunSpecs(t, "child")
}

func TestFiltersChooseWhatRunsSideBySide(t *testing.T) {
	for flag, want := range map[string]string{
		"-ginkgo.v":                         "ant bee cat",
		"-ginkgo.focus=zoo.*(ant|cat)":      "ant cat",
		"-ginkgo.skip=ant":                  "bee cat",
		"-ginkgo.label-filter=outer && red": "ant bee",
		"-ginkgo.focus=^child.*cat":         "cat",
	} {
		t.Run(flag, func(t *testing.T) {
			child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=TestChild", "-ginkgo.no-color", "-ginkgo.timeout=1m", flag)
			child.Env = append(os.Environ(), "EXPECTED="+want)
			out, _ := child.CombinedOutput()
			var began []string
			for _, match := range regexp.MustCompile(`(?m)^began (\w+)`).FindAllSubmatch(out, -1) {
				began = append(began, string(match[1]))
			}
			slices.Sort(began)

			g := NewWithT(t)
			g.Expect(strings.Join(began, " ")).To(Equal(want))
			g.Expect(string(out)).To(And(ContainSubstring("as planned"), ContainSubstring("0 Passed | %d Failed", len(began))))
		})
	}
}

func TestReportsNameTheStepThatFailed(t *testing.T) {
	dir := t.TempDir()
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=TestChild", "-ginkgo.focus=zoo.*cat",
		"-ginkgo.junit-report="+filepath.Join(dir, "junit.xml"), "-ginkgo.json-report="+filepath.Join(dir, "report.json"))
	child.Env = append(os.Environ(), "EXPECTED=cat")

	g := NewWithT(t)
	g.Expect(child.Run()).NotTo(Succeed())
	for _, name := range []string{"junit.xml", "report.json"} {
		g.Expect(os.ReadFile(filepath.Join(dir, name))).To(And(MatchRegexp(`install failed after \d`), Not(ContainSubstring("break took"))), name)
	}
}

func TestMatchers(t *testing.T) {
	g := NewWithT(t)
	broken := &diagnose.Result{Findings: []diagnose.Finding{{
		Cause: diagnose.CertExpired, Severity: diagnose.Error, Backend: "ops/gate", Evidence: []string{"it ended on Tuesday"},
	}}}
	warned := &diagnose.Result{Findings: []diagnose.Finding{{Cause: diagnose.CertExpiring, Severity: diagnose.Warning}}}
	g.Expect(warned).To(specs.HaveHealthyWebhooks())
	g.Expect(broken).To(specs.HaveWebhookFault(diagnose.CertExpired))
	g.Expect(broken).NotTo(specs.HaveWebhookFault(diagnose.CAExpired))

	healthy := specs.HaveHealthyWebhooks()
	g.Expect(healthy.Match(broken)).To(BeFalse())
	g.Expect(healthy.FailureMessage(broken)).To(MatchRegexp(`(?s)cert-expired.*ops/gate.*it ended on Tuesday`))

	unknown := &diagnose.Result{Unchecked: []snapshot.Unchecked{{What: "a Secret", Reason: "forbidden"}}}
	g.Expect(healthy.Match(unknown)).Error().To(MatchError(ContainSubstring("a Secret: forbidden")))
	for _, actual := range []any{nil, "kubeconfig", (*rest.Config)(nil), (*diagnose.Result)(nil)} {
		g.Expect(healthy.Match(actual)).Error().To(MatchError(ContainSubstring("expected a cluster")))
	}
}
