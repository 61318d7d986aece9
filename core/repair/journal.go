package repair

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/tenterhook/tenterhook/core/plan"
)

// recordName numbers the records of one cluster, so that they sort by age.
const (
	recordName    = "undo-%06d.json"
	recordPattern = "undo-[0-9][0-9][0-9][0-9][0-9][0-9].json"
)

// journal keeps one record on disk. It holds the lock of its cluster's
// directory, so the runs that share a directory take turns.
type journal struct {
	dir  string
	lock *flock.Flock

	mu     sync.Mutex
	number int
	record record
}

// stateDir returns dir, or the user's state directory if dir is empty.
func stateDir(dir string) (string, error) {
	if dir != "" {
		return dir, nil
	}
	if base := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(base) {
		return filepath.Join(base, "tenterhook"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("find a place for undo records: %w; set HOME or XDG_STATE_HOME", err)
	}
	return filepath.Join(home, ".local", "state", "tenterhook"), nil
}

// openJournal locks a cluster's directory and finds its newest record, which it
// does not read yet.
func openJournal(ctx context.Context, root string, id identity, progress func(string)) (*journal, error) {
	root, err := stateDir(root)
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(root, "cluster-"+url.PathEscape(string(id.UID)))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("make a place for undo records: %w", err)
	}
	j := &journal{dir: dir, lock: flock.New(filepath.Join(dir, "lock")), record: record{Cluster: id}}
	free, err := j.lock.TryLock()
	if err == nil && !free {
		progress("waiting for another fix or undo of this cluster to end")
		_, err = j.lock.TryLockContext(ctx, 50*time.Millisecond)
	}
	if err != nil {
		return nil, fmt.Errorf("lock %s: %w", dir, err)
	}
	names, err := fs.Glob(os.DirFS(dir), recordPattern)
	if err == nil && len(names) > 0 {
		_, err = fmt.Sscanf(slices.Max(names), recordName, &j.number)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("list %s: %w", dir, err), j.close())
	}
	return j, nil
}

func (j *journal) close() error { return j.lock.Unlock() }

func (j *journal) path() string { return filepath.Join(j.dir, fmt.Sprintf(recordName, j.number)) }

// load reads the newest record.
func (j *journal) load() error {
	r, err := readRecord(j.path())
	if err != nil {
		return err
	}
	if r.Cluster.UID != j.record.Cluster.UID {
		return fmt.Errorf("undo record %s belongs to another cluster, at %s", j.path(), r.Cluster.Server)
	}
	j.record = r
	return nil
}

// begin goes on with an unfinished record, or starts the next one. A record
// that cannot be read is left as it is: it must not stand in a repair's way.
func (j *journal) begin() {
	id := j.record.Cluster
	if j.load() != nil || j.record.Finished && j.record.pending() == 0 {
		j.number++
		j.record = record{FormatVersion: recordFormat, Cluster: id, Started: time.Now().UTC().Truncate(time.Second)}
	}
	j.record.Finished = false
}

func readRecord(path string) (record, error) {
	var r record
	data, err := os.ReadFile(path)
	if err != nil {
		return r, fmt.Errorf("read the undo record: %w", err)
	}
	// This decoder keeps integers as integers, as they are in live objects.
	err = utiljson.Unmarshal(data, &r)
	switch {
	case r.FormatVersion > recordFormat:
		return r, fmt.Errorf("undo record %s has format %d; use the newer tenterhook that wrote it", path, r.FormatVersion)
	case err != nil:
		return r, fmt.Errorf("undo record %s is not the JSON that fix wrote: %w", path, err)
	case r.FormatVersion < 1 || slices.ContainsFunc(r.Writes, malformed) || slices.Contains(r.HandBacks, nil):
		return r, fmt.Errorf("undo record %s is not the JSON that fix wrote: a field is missing", path)
	}
	return r, nil
}

func malformed(e *entry) bool {
	if e == nil || e.Object.Name == "" {
		return true
	}
	return e.Action != plan.Create && e.Action != plan.Patch && (e.Action != plan.Delete || e.Deleted == nil)
}

// update changes the record and has it on disk before it returns. A record with
// nothing to undo has no file.
func (j *journal) update(change func(*record)) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	change(&j.record)
	if len(j.record.Writes)+j.record.pending() > 0 {
		return writePrivate(j.path(), j.record)
	}
	if err := os.Remove(j.path()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("remove the undo record: %w", err)
	}
	return nil
}

// put adds an entry, or gives one that is already there a new value.
func (j *journal) put(e *entry, value entry) error {
	return j.update(func(r *record) {
		*e = value
		if !slices.Contains(r.Writes, e) {
			r.Writes = append(r.Writes, e)
		}
	})
}

func (j *journal) forget(e *entry) error {
	return j.update(func(r *record) {
		r.Writes = slices.DeleteFunc(r.Writes, func(other *entry) bool { return other == e })
	})
}

// entries returns a copy of the writes on record.
func (j *journal) entries() []entry {
	j.mu.Lock()
	defer j.mu.Unlock()
	entries := make([]entry, len(j.record.Writes))
	for i, e := range j.record.Writes {
		entries[i] = *e
	}
	return entries
}

// lastElsewhere returns the newest record that another cluster has, if any.
func (j *journal) lastElsewhere() (last record, found bool) {
	root := filepath.Dir(j.dir)
	names, _ := fs.Glob(os.DirFS(root), "cluster-*/"+recordPattern) // The pattern is well formed.
	for _, name := range names {
		if r, err := readRecord(filepath.Join(root, name)); err == nil && !r.Started.Before(last.Started) {
			last, found = r, true
		}
	}
	return last, found
}

// writePrivate replaces a file, all at once, with JSON that only the user can read.
func writePrivate(path string, document any) error {
	data, err := json.MarshalIndent(document, "", "  ")
	if err == nil {
		err = renameio.WriteFile(path, append(data, '\n'), 0o600, renameio.WithTempDir(filepath.Dir(path)), renameio.IgnoreUmask())
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}
