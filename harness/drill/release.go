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
	return manifests(objects), err
}

// installer puts something into a cluster.
type installer interface {
	// begin returns the work of one install or upgrade.
	begin(*site) *work
}

// work is something to do, which may be refused until the hooks are ready.
type work struct {
	// try makes one attempt. It is called again unless it returns nil or a [hopeless].
	try func(context.Context) error
	// costly work is tried again only once the hooks are healthy.
	costly bool
	// notes are what a person should know, even if it succeeded.
	notes []string
}

// hopeless is an error that waiting will not cure.
type hopeless struct{ error }
