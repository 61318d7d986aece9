// Package manifest reads a release that is not installed yet, as YAML or JSON,
// into a Snapshot.
//
// Its errors name a file, a line and a field. They never quote a value, because
// any value may be a Secret's.
package manifest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The limits on one release. Each is many times what real ones reach.
const (
	// maxBytes bounds all files together.
	maxBytes = 64 << 20
	// maxDocuments bounds the documents of all files together.
	maxDocuments = 100_000
	// maxEntries bounds the lines and commas of one document, and with them the
	// memory that it takes.
	maxEntries = 2_000_000
	// maxDepth bounds the nesting of a document.
	maxDepth = 200
	// maxAliased bounds the bytes that all YAML aliases together stand for.
	maxAliased = 16 << 20
)

var errTooLarge = fmt.Errorf("the manifests are larger than the limit of %d MiB", maxBytes>>20)

// File is one file of a release, in UTF-8 or, with a byte order mark, UTF-16.
type File struct {
	// Name is what findings and errors call it.
	Name string
	Data []byte
}

// Load reads files, directories and, for the path "-", stdin. Of a directory and
// those below it or linked from it, it takes the .yaml, .yml and .json files that are not hidden.
func Load(ctx context.Context, paths []string, stdin io.Reader) ([]File, error) {
	var names []string
	var size int64
	for _, path := range paths {
		if path == "-" {
			names = append(names, path)
			continue
		}
		// Sizes come first, so that too much is refused before any of it is read.
		err := walk(ctx, path, func(name string, info fs.FileInfo) error {
			names = append(names, name)
			if size += info.Size(); size > maxBytes {
				return fmt.Errorf("%s: %w", name, errTooLarge)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	files, room := make([]File, len(names)), maxBytes
	for i, name := range names {
		var err error
		if files[i], err = read(name, stdin, room); err != nil {
			return nil, err
		}
		room -= len(files[i].Data)
	}
	return files, ctx.Err()
}

func walk(ctx context.Context, root string, visit func(string, fs.FileInfo) error) error {
	info, err := os.Stat(root)
	switch {
	case err != nil && strings.Contains(root, "://"):
		return errors.New("a URL is not fetched; download it, or pipe it to -f -")
	case err != nil:
		return unreadable(root, err)
	case !info.IsDir():
		return visit(root, info)
	}
	found := false
	err = walkDir(ctx, root, map[string]bool{}, func(name string, info fs.FileInfo) error {
		found = true
		return visit(name, info)
	})
	if err == nil && !found {
		return fmt.Errorf("%s holds no .yaml, .yml or .json file", root)
	}
	return err
}

// walkDir follows symbolic links, and enters each directory once.
func walkDir(ctx context.Context, dir string, entered map[string]bool, visit func(string, fs.FileInfo) error) error {
	target, err := filepath.EvalSymlinks(absolute(dir))
	if err != nil {
		return unreadable(dir, err)
	}
	if entered[target] {
		return nil
	}
	entered[target] = true
	entries, err := os.ReadDir(dir)
	if err != nil {
		return unreadable(dir, err)
	}
	for _, entry := range entries {
		name := filepath.Join(dir, entry.Name())
		switch info, failure := os.Stat(name); {
		case strings.HasPrefix(entry.Name(), "."):
		case failure == nil && info.IsDir():
			err = walkDir(ctx, name, entered, visit)
		case !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))):
		case failure != nil:
			err = unreadable(name, failure)
		case info.Mode().IsRegular():
			err = visit(name, info)
		}
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

const stdinName = "<stdin>"

func read(name string, from io.Reader, room int) (File, error) {
	if name == "-" {
		name = stdinName
	} else {
		file, err := os.Open(name)
		if err != nil {
			return File{}, unreadable(name, err)
		}
		defer file.Close()
		from = file
	}
	if from == nil {
		return File{}, errors.New("there is no standard input to read")
	}
	data, err := io.ReadAll(io.LimitReader(from, int64(room)+1))
	if err != nil {
		return File{}, unreadable(name, err)
	}
	if len(data) > room {
		return File{}, fmt.Errorf("%s: %w", name, errTooLarge)
	}
	return File{Name: name, Data: data}, nil
}

func unreadable(name string, err error) error {
	if path, ok := errors.AsType[*fs.PathError](err); ok {
		err = path.Err
	}
	return fmt.Errorf("cannot read %s: %w", name, err)
}

// Error is a fault in a file that keeps it from being read.
type Error struct {
	File    string
	Line    int
	Problem string
}

func (e *Error) Error() string { return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Problem) }
