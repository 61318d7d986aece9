package harnesstest_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/harness/harnesstest"
	"github.com/tenterhook/tenterhook/harness/internal/idle"
	"github.com/tenterhook/tenterhook/internal/undertest"
	"github.com/tenterhook/tenterhook/scenarios"
)

var (
	t       *testing.T
	version string
)

func TestExample(test *testing.T) {
	undertest.NeedsCluster(test)
	t, version = test, undertest.Kubernetes()
	ExampleRun()
}

// TestChild is run by TestSelectionAndVerdicts.
func TestChild(t *testing.T) {
	if os.Getenv("CHILD") == "" {
		t.Skip("it fails on purpose")
	}
	runner := harness.Runner{Cluster: idle.Cluster{}, Artifacts: t.TempDir(), Report: func(r harness.Result) { fmt.Println("ran", r.Scenario) }}
	harnesstest.Run(t, runner, idle.Failing("bad"), idle.Failing("left-out"), scenarios.Scenario{Name: "alone", Alone: true})
}

func TestSelectionAndVerdicts(t *testing.T) {
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=TestChild/bad|TestChild/alone")
	child.Env = append(os.Environ(), "CHILD=1")
	out, err := child.CombinedOutput()
	if err == nil || strings.Contains(string(out), "left-out") {
		t.Errorf("want a failure and no word of left-out, got %v:\n%s", err, out)
	}
	for _, want := range []string{"ran bad", "--- FAIL: TestChild/bad", "as planned", "--- SKIP: TestChild/alone"} {
		if !strings.Contains(string(out), want) {
			t.Errorf("no %q in:\n%s", want, out)
		}
	}
}
