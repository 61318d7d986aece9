package binaries

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/tenterhook/tenterhook/harness/local/internal/process"
)

// output runs a command. If that fails, the error quotes its last sentence.
func output(ctx context.Context, cmd *exec.Cmd) ([]byte, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout = &stdout
	if cmd.Stderr == nil {
		cmd.Stderr = &stderr
	} else {
		cmd.Stderr = io.MultiWriter(&stderr, cmd.Stderr)
	}
	err := process.Run(ctx, cmd)
	if err == nil || ctx.Err() != nil {
		return stdout.Bytes(), err
	}
	for _, line := range slices.Backward(strings.Split(stderr.String(), "\n")) {
		// A single word is a package that `go build -v` went on with.
		if len(strings.Fields(line)) > 1 {
			return nil, fmt.Errorf("%s: %w", line, err)
		}
	}
	return nil, err
}

var versionLine = regexp.MustCompile(`(?m)^Kubernetes v(\d+\.\d+\.\d+(?:-(?:alpha|beta|rc)\.\d+)?)`)

// VersionIn asks the programs in a directory which version they are.
func VersionIn(ctx context.Context, dir string) (string, error) {
	versions := make([]string, len(programs()))
	var group errgroup.Group
	for i, program := range programs() {
		group.Go(func() error {
			said, err := output(ctx, exec.Command(filepath.Join(dir, program), "--version"))
			if err != nil {
				return fmt.Errorf("run %s --version: %w", program, err)
			}
			match := versionLine.FindSubmatch(said)
			if match == nil {
				return fmt.Errorf("%s --version names no Kubernetes release", program)
			}
			versions[i] = string(match[1])
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return "", err
	}
	if versions[0] != versions[1] {
		return "", fmt.Errorf("%s is %s, but %s is %s", APIServer, versions[0], ControllerManager, versions[1])
	}
	return versions[0], nil
}

// tool finds a program that a source depends on.
func tool(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("%s is not on PATH", name)
	}
	return path, nil
}
