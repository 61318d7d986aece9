package core

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tenterhook/tenterhook/core/bundle"
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/internal/collect"
	"github.com/tenterhook/tenterhook/core/manifest"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
)

// DiagnoseFiles reports what will be wrong with a release's hooks once it is
// installed. It needs no cluster. [manifest.Load] reads the files from disk.
//
// A bundle, which must be the only file, gives the findings of the cluster that it
// was captured from, judged at that time. Of the options, only Hooks applies to it.
func DiagnoseFiles(ctx context.Context, files []manifest.File, options manifest.Options) (*diagnose.Result, error) {
	snap, err := snapshotOf(ctx, files, options)
	if err != nil {
		return nil, err
	}
	if len(snap.NotFound) > 0 {
		return nil, fmt.Errorf("%w %s", ErrNoSuchHook, strings.Join(snap.NotFound, ", "))
	}
	return diagnose.Run(snap, plan.Answers{}), nil
}

func snapshotOf(ctx context.Context, files []manifest.File, options manifest.Options) (*snapshot.Snapshot, error) {
	i := slices.IndexFunc(files, func(f manifest.File) bool { return bundle.Is(f.Data) })
	if i < 0 {
		return manifest.Parse(ctx, files, options)
	}
	if len(files) > 1 {
		return nil, fmt.Errorf("%s is a bundle, which is diagnosed alone; leave out the other files", files[i].Name)
	}
	snap, err := bundle.Read(bytes.NewReader(files[i].Data))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", files[i].Name, err)
	}
	(&collect.Builder{Snapshot: snap}).Narrow(options.Hooks, func(string) bool { return false })
	return snap, nil
}
