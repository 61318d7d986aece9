package core

import (
	"context"
	"fmt"
	"strings"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/manifest"
	"github.com/tenterhook/tenterhook/core/plan"
)

// DiagnoseFiles reports what will be wrong with a release's hooks once it is
// installed. It needs no cluster. [manifest.Load] reads the files from disk.
func DiagnoseFiles(ctx context.Context, files []manifest.File, options manifest.Options) (*diagnose.Result, error) {
	snap, err := manifest.Parse(ctx, files, options)
	if err != nil {
		return nil, err
	}
	if len(snap.NotFound) > 0 {
		return nil, fmt.Errorf("%w %s", ErrNoSuchHook, strings.Join(snap.NotFound, ", "))
	}
	return diagnose.Run(snap, plan.Answers{}), nil
}
