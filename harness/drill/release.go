package drill

import (
	"context"
	"errors"
	"io"
)

// Release is what a project ships: either manifests or a chart.
type Release struct {
	// Manifests are files and directories, applied as by "kubectl apply --server-side".
	Manifests []string
	// Chart is a directory or an archive, installed by the helm program.
	Chart string
	// Values and Set are passed to helm as --values and --set.
	Values, Set []string
}

func (r Release) empty() bool { return len(r.Manifests)+len(r.Chart)+len(r.Values)+len(r.Set) == 0 }

// open returns nil for an empty release.
func (r Release) open(ctx context.Context, stdin io.Reader) (installer, error) {
	switch {
	case r.empty():
		return nil, nil
	case r.Chart != "" && len(r.Manifests) > 0:
		return nil, errors.New("a release is manifests or a chart, not both")
	case r.Chart != "":
		return openChart(ctx, r)
	case len(r.Values)+len(r.Set) > 0:
		return nil, errors.New("values need a chart")
	}
	objects, err := readManifests(ctx, r.Manifests, stdin)
	return func(e *environment) *task { return e.applying(objects, nil) }, err
}

// installer returns the task of one install or upgrade.
type installer func(*environment) *task
