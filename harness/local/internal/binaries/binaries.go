// Package binaries finds, fetches or builds kube-apiserver and
// kube-controller-manager.
package binaries

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/tenterhook/tenterhook/harness/internal/release"
)

// The programs.
const (
	APIServer         = "kube-apiserver"
	ControllerManager = "kube-controller-manager"
)

func programs() []string { return []string{APIServer, ControllerManager} }

// Source is a place to get the programs from.
type Source interface {
	// Name is for messages.
	Name() string
	// Versions lists versions that the source has, the newest answer to a query
	// among them.
	Versions(ctx context.Context, query release.Query) ([]string, error)
	// Fetch puts the programs in job.Out.
	Fetch(ctx context.Context, job Job) error
}

// Job is a request to a [Source].
type Job struct {
	Version string
	// Out and Scratch are empty directories.
	Out, Scratch string
	// Progress is told nothing until the source has found the version.
	Progress func(message string)
}

var errNoSuchVersion = errors.New("no such version")

// Store is a cache of the programs, and the sources that fill it, in order.
type Store struct {
	Dir     string
	Sources []Source
}

func (s Store) path(version string) string {
	return filepath.Join(s.Dir, version+"-"+runtime.GOOS+"-"+runtime.GOARCH)
}

func (s Store) has(version string) bool {
	for _, program := range programs() {
		if _, err := exec.LookPath(filepath.Join(s.path(version), program)); err != nil {
			return false
		}
	}
	return true
}

func (s Store) cached() []string {
	entries, _ := os.ReadDir(s.Dir) // A cache that cannot be read has nothing.
	var versions []string
	for _, entry := range entries {
		if version, ok := strings.CutSuffix(entry.Name(), filepath.Base(s.path(""))); ok && s.has(version) {
			versions = append(versions, version)
		}
	}
	return versions
}

// Resolve picks a version. For a minor version that is the newest patch in the
// first place that has one, since a build takes minutes; for the latest, the
// newest anywhere.
func (s Store) Resolve(ctx context.Context, query release.Query) (string, error) {
	if query.Exact != "" {
		return query.Exact, nil
	}
	known := s.cached()
	var failures []string
	answered := false
	for _, source := range s.Sources {
		if query.Minor != "" && query.Newest(known) != "" {
			break
		}
		versions, err := source.Versions(ctx, query)
		if ctx.Err() != nil {
			return "", context.Cause(ctx)
		}
		if err == nil && query.Newest(versions) == "" {
			err = errNoSuchVersion
		}
		if err != nil {
			failures = append(failures, failure(source, err))
		}
		known, answered = append(known, versions...), answered || err == nil
	}
	// With no source to ask, the newest in the cache need not be the latest.
	if version := query.Newest(known); version != "" && (answered || query.Minor != "") {
		return version, nil
	}
	return "", unavailable(query.String(), failures)
}

// Get returns the directory that holds a version, fetching it if need be.
func (s Store) Get(ctx context.Context, version string, progress func(string)) (string, error) {
	dir := s.path(version)
	if s.has(version) {
		return dir, nil
	}
	unlock, err := s.lock(ctx, version, progress)
	if err != nil {
		return "", fmt.Errorf("lock the cache of Kubernetes %s: %w", version, err)
	}
	defer unlock()
	if s.has(version) {
		return dir, nil
	}
	// Failures are told once another source has the version. If none has, the error
	// is all that is said.
	var failures []string
	told := 0
	report := func(message string) {
		for ; told < len(failures); told++ {
			progress("Passing over " + failures[told])
		}
		progress(message)
	}
	for _, source := range s.Sources {
		err := s.fill(ctx, source, version, report)
		switch {
		case err == nil:
			return dir, nil
		case ctx.Err() != nil:
			return "", fmt.Errorf("get Kubernetes %s: %w", version, context.Cause(ctx))
		}
		failures = append(failures, failure(source, err))
	}
	return "", unavailable(version, failures)
}

func (s Store) lock(ctx context.Context, version string, progress func(string)) (unlock func(), err error) {
	if err := os.MkdirAll(s.Dir, 0o755); err != nil {
		return nil, err
	}
	lock := flock.New(s.path(version) + ".lock")
	locked, err := lock.TryLock()
	if err == nil && !locked {
		progress("Waiting for another run to fetch Kubernetes " + version)
		_, err = lock.TryLockContext(ctx, 100*time.Millisecond)
	}
	return func() { lock.Close() }, err
}

// fill publishes the programs with one rename, once they have been seen to run.
func (s Store) fill(ctx context.Context, source Source, version string, progress func(string)) error {
	// The name is fixed, so that what a killed run left is cleared by the next.
	staging := s.path(version) + ".partial"
	job := Job{Version: version, Out: filepath.Join(staging, "out"), Scratch: filepath.Join(staging, "scratch"), Progress: progress}
	defer os.RemoveAll(staging)
	if err := errors.Join(os.RemoveAll(staging), os.MkdirAll(job.Out, 0o755), os.MkdirAll(job.Scratch, 0o755)); err != nil {
		return err
	}
	if err := source.Fetch(ctx, job); err != nil {
		return err
	}
	switch got, err := VersionIn(ctx, job.Out); {
	case err != nil:
		return err
	case got != version:
		return fmt.Errorf("it gave version %s", got)
	}
	for _, program := range programs() {
		if err := flush(filepath.Join(job.Out, program)); err != nil {
			return err
		}
	}
	if err := os.RemoveAll(s.path(version)); err != nil {
		return err
	}
	return os.Rename(job.Out, s.path(version))
}

// flush keeps a power cut from leaving a complete name over an incomplete file.
func flush(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

func failure(source Source, err error) string {
	return source.Name() + ": " + strings.Join(strings.Fields(err.Error()), " ")
}

func unavailable(version string, failures []string) error {
	return fmt.Errorf("%w %s (%s); ask for another with --kubernetes, or pass --binaries DIR with its %s and %s",
		release.ErrUnavailable, version, strings.Join(failures, "; "), APIServer, ControllerManager)
}
