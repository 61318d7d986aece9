// Package parallel makes plain go test run a Ginkgo suite as "ginkgo -p" would.
//
// A process runs one spec at a time, and ours spend most of theirs waiting for a
// cluster, so many more can run at once than there are cores.
package parallel

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"

	"github.com/tenterhook/tenterhook/internal/undertest"
)

// dirVariable tells each process the package's directory. The ginkgo command
// starts a compiled suite in the directory of its executable.
const dirVariable = "TENTERHOOK_SUITE_DIR"

// RunSpecs runs the suite in several processes, with the test's own flags. Under
// the ginkgo command's -p or -procs it just runs this process's share.
//
// Go's test cache sees only what the first process reads. So read any variable
// before the call, and name as inputs the directories whose files the specs read.
func RunSpecs(t *testing.T, description string, processes int, inputs ...string) {
	t.Helper()
	undertest.NeedsCluster(t)
	gomega.RegisterFailHandler(ginkgo.Fail)
	if config, _ := ginkgo.GinkgoConfiguration(); config.ParallelTotal > 1 {
		if dir := os.Getenv(dirVariable); dir != "" {
			t.Chdir(dir)
		}
		ginkgo.RunSpecs(t, description)
		return
	}

	for _, dir := range inputs {
		// The cache notes the size and time of each entry of a directory that is opened.
		if _, err := fs.ReadDir(os.DirFS(dir), "."); err != nil {
			t.Fatal(err)
		}
	}
	if err := runGinkgo(t, processes); err != nil {
		t.Fatalf("ginkgo: %v", err)
	}
}

func runGinkgo(t *testing.T, processes int) error {
	suite, err := os.Executable()
	if err != nil {
		return err
	}
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	timeout := 24 * time.Hour
	if deadline, ok := t.Deadline(); ok {
		// Ginkgo must stop first, to say what hung and to remove the clusters.
		timeout = time.Until(deadline) * 9 / 10
	}
	ginkgoFlags, suiteFlags := splitFlags(os.Args[1:])
	args := []string{"tool", "ginkgo", "--fail-on-empty", fmt.Sprint("--procs=", processes), fmt.Sprint("--timeout=", timeout)}
	args = append(append(args, ginkgoFlags...), suite, "--", "-test.run=^"+t.Name()+"$")

	cmd := exec.Command("go", append(args, suiteFlags...)...)
	cmd.Env = append(os.Environ(), dirVariable+"="+dir)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}

// splitFlags parts a test's arguments into the ginkgo command's and the suite's
// own, and drops those of go test. A value that stands apart, even a negative
// number, goes with its flag.
func splitFlags(args []string) (ginkgoFlags, suiteFlags []string) {
	var testFlags []string
	into := &suiteFlags
	for _, arg := range args {
		switch name := strings.TrimLeft(arg, "-"); {
		case name == arg || strings.IndexFunc(name, unicode.IsLetter) != 0:
		case strings.HasPrefix(name, "ginkgo."):
			into, arg = &ginkgoFlags, "--"+strings.TrimPrefix(name, "ginkgo.")
		case strings.HasPrefix(name, "test."):
			into = &testFlags
		default:
			into = &suiteFlags
		}
		*into = append(*into, arg)
	}
	return ginkgoFlags, suiteFlags
}
