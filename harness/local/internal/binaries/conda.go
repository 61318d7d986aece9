package binaries

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/tenterhook/tenterhook/harness/internal/release"
)

const condaPackage = "kubernetes-server"

// Conda installs conda-forge's build with micromamba.
type Conda struct{}

// Name implements [Source].
func (Conda) Name() string { return "conda-forge" }

func micromamba(ctx context.Context, args ...string) ([]byte, error) {
	path, err := tool("micromamba")
	if err != nil {
		return nil, err
	}
	return output(ctx, exec.Command(path, append(args, "--override-channels", "--channel", "conda-forge")...))
}

// Versions implements [Source].
func (Conda) Versions(ctx context.Context, _ release.Query) ([]string, error) {
	said, err := micromamba(ctx, "search", condaPackage, "--json")
	if err != nil {
		return nil, err
	}
	var found struct {
		Result struct{ Pkgs []struct{ Version string } }
	}
	if err := json.Unmarshal(said, &found); err != nil {
		return nil, fmt.Errorf("read micromamba's answer: %w", err)
	}
	var versions []string
	for _, pkg := range found.Result.Pkgs {
		versions = append(versions, pkg.Version)
	}
	return versions, nil
}

// Fetch implements [Source].
func (c Conda) Fetch(ctx context.Context, job Job) error {
	versions, err := c.Versions(ctx, release.Query{})
	if err != nil {
		return err
	}
	if !slices.Contains(versions, job.Version) {
		return errNoSuchVersion
	}
	job.Progress("Installing Kubernetes " + job.Version + " from conda-forge")
	prefix := filepath.Join(job.Scratch, "env")
	// The package depends on the kubelet and kubectl, which the programs do not.
	if _, err := micromamba(ctx, "create", "--yes", "--quiet", "--no-deps", "--always-copy", "--prefix", prefix, condaPackage+"=="+job.Version); err != nil {
		return err
	}
	for _, program := range programs() {
		if err := os.Rename(filepath.Join(prefix, "bin", program), filepath.Join(job.Out, program)); err != nil {
			return err
		}
	}
	return nil
}
