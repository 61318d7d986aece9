// Package rundir gives each cluster a private directory that records its owner.
// The owner holds a lock there for as long as it lives, so what a killed
// process left behind can be told from what another run is still using.
package rundir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
	"k8s.io/apimachinery/pkg/util/rand"
)

// Cache returns a path under tenterhook's part of the user's cache directory.
func Cache(elem ...string) (string, error) {
	base, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("find the cache directory: %w; set HOME or XDG_CACHE_HOME", err)
	}
	return filepath.Join(append([]string{base, "tenterhook"}, elem...)...), nil
}

// Dir is the directory of one cluster.
type Dir struct {
	Path string
	lock *flock.Flock
}

func at(path string) *Dir { return &Dir{Path: path, lock: flock.New(filepath.Join(path, "lock"))} }

// Name is unique on this machine, as in "tenterhook-kind-x7k2p9qd".
func (d *Dir) Name() string { return filepath.Base(d.Path) }

// Backend is the name that the directory was created with.
func (d *Dir) Backend() string {
	backend, _, _ := strings.Cut(strings.TrimPrefix(d.Name(), "tenterhook-"), "-")
	return backend
}

// Remove deletes the directory and gives up its lock.
func (d *Dir) Remove() error {
	// Half removed, it would have no lock and look abandoned.
	err := alone(filepath.Dir(d.Path), func(string) error { return os.RemoveAll(d.Path) })
	return errors.Join(err, d.lock.Unlock())
}

// Create makes and locks a directory for a cluster of a back end.
func Create(backend string) (*Dir, error) {
	var dir *Dir
	err := withRoot(func(root string) error {
		dir = at(filepath.Join(root, "tenterhook-"+backend+"-"+rand.String(8)))
		if err := os.Mkdir(dir.Path, 0o700); err != nil {
			return err
		}
		return dir.lock.Lock()
	})
	return dir, err
}

// Abandoned locks and returns the directories whose owner is gone.
func Abandoned() ([]*Dir, error) {
	var dirs []*Dir
	err := withRoot(func(root string) error {
		entries, err := os.ReadDir(root)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			if !entry.IsDir() {
				continue
			}
			dir := at(filepath.Join(root, entry.Name()))
			free, err := dir.lock.TryLock()
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			if free {
				dirs = append(dirs, dir)
			}
		}
		return nil
	})
	return dirs, err
}

func withRoot(f func(root string) error) error {
	root, err := Cache("clusters")
	if err != nil {
		return err
	}
	return alone(root, f)
}

// alone runs f under the root's lock, so that a directory is never seen without
// its own.
func alone(root string, f func(root string) error) error {
	if err := os.MkdirAll(root, 0o700); err != nil {
		return fmt.Errorf("make the cluster directory: %w", err)
	}
	lock := flock.New(filepath.Join(root, "lock"))
	if err := lock.Lock(); err != nil {
		return fmt.Errorf("lock %s: %w", root, err)
	}
	if err := errors.Join(f(root), lock.Unlock()); err != nil {
		return fmt.Errorf("use %s: %w", root, err)
	}
	return nil
}
