// Package image makes the operator's image from its static binary, with no
// Dockerfile, base image or registry.
package image

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"github.com/tenterhook/tenterhook/fixtures/images"
)

// tag is the chart's default image.
const tag = "widget-operator.local/operator:dev"

// Write compiles the operator for Linux on this machine's architecture, and writes
// an archive like that of "docker save".
func Write(ctx context.Context, path string) error {
	program, err := compile(ctx)
	if err != nil {
		return err
	}
	image, err := images.Of(tag, runtime.GOARCH, "/operator", program)
	if err != nil {
		return err
	}
	archive, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(image.Save(archive), archive.Close())
}

func compile(ctx context.Context) ([]byte, error) {
	dir, err := os.MkdirTemp("", "widget-operator-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	program := filepath.Join(dir, "operator")
	build := exec.CommandContext(ctx, "go", "build", "-ldflags=-s -w", "-o", program, "example.com/widget-operator")
	build.Env = append(build.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+runtime.GOARCH)
	if output, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("go build: %w\n%s", err, output)
	}
	return os.ReadFile(program)
}
