package binaries

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/mod/modfile"

	"github.com/tenterhook/tenterhook/harness/internal/release"
)

const (
	kubernetesModule = "k8s.io/kubernetes"
	buildReportEvery = 15 * time.Second
)

// Build compiles the programs from the k8s.io/kubernetes module, which needs
// only Go.
type Build struct{}

// Name implements [Source].
func (Build) Name() string { return "Go module" }

// goCommand runs the go command for this machine, whatever module, workspace or
// cross-compilation the user is in the middle of.
func goCommand(ctx context.Context, dir string, stderr io.Writer, args ...string) ([]byte, error) {
	path, err := tool("go")
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(path, args...)
	cmd.Dir, cmd.Stderr = dir, stderr
	cmd.Env = append(os.Environ(), "GOFLAGS=-mod=mod", "GOWORK=off", "GO111MODULE=on", "CGO_ENABLED=0",
		"GOOS="+runtime.GOOS, "GOARCH="+runtime.GOARCH, "GOTMPDIR="+dir)
	return output(ctx, cmd)
}

// Versions implements [Source].
func (Build) Versions(ctx context.Context, _ release.Query) ([]string, error) {
	dir, err := os.MkdirTemp("", "tenterhook-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	if err := writeGoMod(dir, ""); err != nil {
		return nil, err
	}
	said, err := goCommand(ctx, dir, nil, "list", "-m", "-versions", kubernetesModule)
	return strings.Fields(string(said)), err
}

// writeGoMod also stops the go command from finding a module further up.
func writeGoMod(dir, directives string) error {
	return os.WriteFile(filepath.Join(dir, "go.mod"), []byte("module controlplane\n"+directives), 0o644)
}

// Fetch implements [Source].
func (Build) Fetch(ctx context.Context, job Job) error {
	if err := writeModule(ctx, job); err != nil {
		return err
	}
	job.Progress("Building Kubernetes " + job.Version + " from source, which takes several minutes and is done once")
	var mains []string
	for _, program := range programs() {
		mains = append(mains, kubernetesModule+"/cmd/"+program)
	}
	// This also downloads the dependencies.
	packages, err := goCommand(ctx, job.Scratch, nil, append([]string{"list", "-deps"}, mains...)...)
	if err != nil {
		return err
	}
	total, built, reported := bytes.Count(packages, []byte("\n")), 0, time.Now()
	progress := writerFunc(func(p []byte) {
		if built += bytes.Count(p, []byte("\n")); time.Since(reported) > buildReportEvery {
			reported = time.Now()
			job.Progress(fmt.Sprintf("Building Kubernetes %s: %d of at most %d packages", job.Version, min(built, total), total))
		}
	})
	// Debugging information would take time to make, only for the linker to drop it.
	args := []string{"build", "-v", "-buildvcs=false", "-gcflags=all=-dwarf=false", "-ldflags=" + linkerFlags(job.Version), "-o", job.Out}
	_, err = goCommand(ctx, job.Scratch, progress, append(args, mains...)...)
	return err
}

// writeModule makes a module that can require Kubernetes, whose own go.mod
// replaces its staging modules with directories that are not in its archive.
func writeModule(ctx context.Context, job Job) error {
	if err := writeGoMod(job.Scratch, ""); err != nil {
		return err
	}
	upstream, err := upstreamModule(ctx, job)
	if err != nil {
		return err
	}
	module := new(strings.Builder)
	if upstream.Go != nil {
		fmt.Fprintf(module, "go %s\n", upstream.Go.Version)
	}
	// These decide, among other things, which certificates the API server accepts.
	for _, setting := range upstream.Godebug {
		fmt.Fprintf(module, "godebug %s=%s\n", setting.Key, setting.Value)
	}
	fmt.Fprintf(module, "require %s v%s\n", kubernetesModule, job.Version)
	_, minorAndPatch, _ := strings.Cut(job.Version, ".")
	for _, replace := range upstream.Replace {
		if modfile.IsDirectoryPath(replace.New.Path) {
			fmt.Fprintf(module, "replace %[1]s => %[1]s v0.%[2]s\n", replace.Old.Path, minorAndPatch)
		}
	}
	return writeGoMod(job.Scratch, module.String())
}

func upstreamModule(ctx context.Context, job Job) (*modfile.File, error) {
	said, err := goCommand(ctx, job.Scratch, nil, "list", "-m", "-json", kubernetesModule+"@v"+job.Version)
	if err != nil {
		// The go command's own account of a missing version runs to several lines.
		if versions, listErr := (Build{}).Versions(ctx, release.Query{}); listErr == nil && !slices.Contains(versions, "v"+job.Version) {
			return nil, errNoSuchVersion
		}
		return nil, err
	}
	var module struct{ GoMod string }
	if err := json.Unmarshal(said, &module); err != nil {
		return nil, fmt.Errorf("read the go command's answer: %w", err)
	}
	text, err := os.ReadFile(module.GoMod)
	if err != nil {
		return nil, err
	}
	return modfile.Parse(module.GoMod, text, nil)
}

// linkerFlags stamp the version, from which the programs decide what to serve.
func linkerFlags(version string) string {
	parts := strings.Split(version, ".")
	flags := []string{"-s -w"}
	for _, pkg := range []string{"k8s.io/component-base/version", "k8s.io/client-go/pkg/version"} {
		flags = append(flags, fmt.Sprintf("-X %[1]s.gitVersion=v%[2]s -X %[1]s.gitMajor=%[3]s -X %[1]s.gitMinor=%[4]s -X %[1]s.gitCommit=", pkg, version, parts[0], parts[1]))
	}
	return strings.Join(flags, " ")
}
