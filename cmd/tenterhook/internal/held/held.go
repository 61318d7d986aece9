// Package held is the register of clusters that a background process keeps
// alive. A holder is asked to stop through a file and awaited through a lock, so
// no process id is ever stored, to be reused by another process.
package held

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tenterhook/tenterhook/internal/rundir"
)

const (
	// The holder stays for as long as the file with this suffix exists.
	wanted = ".wanted"
	// The holder locks the file with this suffix, and leaves its last error there.
	locked = ".lock"

	pollInterval = 50 * time.Millisecond
)

// Entry is the holder's side of one cluster's registration.
type Entry struct {
	path string
	lock *flock.Flock
}

func entry(name string) (*Entry, error) {
	path, err := rundir.Cache("held", name)
	return &Entry{path: path, lock: flock.New(path + locked)}, err
}

// Register records that this process holds a cluster.
func Register(name string) (*Entry, error) {
	e, err := entry(name)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(e.path), 0o700)
	}
	if err == nil {
		err = e.lock.Lock()
	}
	if err == nil {
		err = os.WriteFile(e.path+wanted, nil, 0o600)
	}
	if err != nil {
		return nil, fmt.Errorf("register cluster %s: %w", name, err)
	}
	return e, nil
}

// Hold waits until [Stop] is called or ctx ends, and then calls release.
func (e *Entry) Hold(ctx context.Context, release func() error) error {
	// The only error is the end of ctx, which is one more way to be stopped.
	_ = wait.PollUntilContextCancel(ctx, pollInterval, false, func(context.Context) (bool, error) {
		_, err := os.Stat(e.path + wanted)
		return errors.Is(err, fs.ErrNotExist), nil
	})
	if err := release(); err != nil {
		return errors.Join(err, os.WriteFile(e.path+locked, []byte(err.Error()), 0o600), e.lock.Unlock())
	}
	return e.remove()
}

func (e *Entry) remove() error {
	return errors.Join(os.RemoveAll(e.path+wanted), os.RemoveAll(e.path+locked), e.lock.Unlock())
}

// Names lists the registered clusters, those whose holder was killed among them.
func Names() ([]string, error) {
	dir, err := rundir.Cache("held")
	if err != nil {
		return nil, err
	}
	files, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var names []string
	for _, file := range files {
		if name, ok := strings.CutSuffix(file.Name(), wanted); ok {
			names = append(names, name)
		}
	}
	return names, err
}

// Stop asks a cluster's holder to release it, and waits until it has, or is
// gone. It returns the error with which the release failed.
func Stop(ctx context.Context, name string) error {
	e, err := entry(name)
	if err != nil {
		return err
	}
	if err := os.RemoveAll(e.path + wanted); err != nil {
		return err
	}
	if _, err := e.lock.TryLockContext(ctx, pollInterval); err != nil {
		return err
	}
	failure, _ := os.ReadFile(e.path + locked) // A holder that succeeds removes the file.
	if len(failure) > 0 {
		err = errors.New(string(failure))
	}
	return errors.Join(err, e.remove())
}
