// Package local is the back end that needs neither Docker nor root.
//
// It runs the real kube-apiserver and kube-controller-manager over an embedded
// etcd. The node and the network between the API server and the pods are played
// by this process, and run the fixture images only.
package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/harness/internal/release"
	"github.com/tenterhook/tenterhook/harness/local/internal/binaries"
	"github.com/tenterhook/tenterhook/internal/rundir"
	"github.com/tenterhook/tenterhook/scenarios"
)

const (
	name = "local"
	// oldest is the first release that knows the controllers by their present names.
	oldest = "1.28"
)

// Source is a place to get the control plane's programs from.
type Source string

// The sources, in the order in which they are tried.
const (
	// SourceConda is conda-forge, through micromamba.
	SourceConda Source = "conda"
	// SourceRelease is Kubernetes' official download.
	SourceRelease Source = "release"
	// SourceGo is a build of the k8s.io/kubernetes module.
	SourceGo Source = "go"
)

// Backend makes local clusters. The zero value is ready to use.
type Backend struct {
	// Binaries, if set, is a directory that holds kube-apiserver and
	// kube-controller-manager. No other version is then available.
	Binaries string
	// Source, if set, is the only place from which the cache is filled.
	Source Source
}

var _ harness.Backend = Backend{}

// Name implements [harness.Backend].
func (Backend) Name() string { return name }

// Supports implements [harness.Backend].
func (Backend) Supports(feature scenarios.Feature) bool {
	switch feature {
	case scenarios.NetworkFaults, scenarios.HostNetwork, scenarios.SharedAddress, scenarios.Disposable:
		return true
	}
	return false
}

// Resolve implements [harness.Backend]. A minor version becomes the patch
// release that is quickest to get, and an exact one needs no network.
func (b Backend) Resolve(ctx context.Context, asked string) (string, error) {
	fallback := harness.DefaultKubernetes
	if b.Binaries != "" {
		fallback = "latest"
	}
	query, err := release.Parse(cmp.Or(strings.TrimSpace(asked), fallback))
	if err != nil {
		return "", err
	}
	if query.Minor != "" && version.MustParse(query.Minor).LessThan(version.MustParse(oldest)) {
		return "", fmt.Errorf("the local back end cannot run Kubernetes %s; ask for %s or later, or use --backend kind", query, oldest)
	}
	if b.Binaries != "" {
		return b.resolveGiven(ctx, query)
	}
	store, err := b.store()
	if err != nil {
		return "", err
	}
	return store.Resolve(ctx, query)
}

func (b Backend) resolveGiven(ctx context.Context, query release.Query) (string, error) {
	dir, err := filepath.Abs(b.Binaries)
	if err != nil {
		return "", err
	}
	given, err := binaries.VersionIn(ctx, dir)
	if err != nil {
		return "", fmt.Errorf("--binaries needs a directory with %s and %s of one release: %w", binaries.APIServer, binaries.ControllerManager, err)
	}
	if !query.Allows(given) {
		return "", fmt.Errorf("%s holds Kubernetes %s, not %s; leave out --binaries or --kubernetes", b.Binaries, given, query)
	}
	return given, nil
}

// Start implements [harness.Backend].
func (b Backend) Start(ctx context.Context, spec harness.ClusterSpec) (harness.Cluster, error) {
	var err error
	if spec.Kubernetes, err = b.Resolve(ctx, spec.Kubernetes); err != nil {
		return nil, err
	}
	programs, err := b.programs(ctx, spec)
	if err != nil {
		return nil, err
	}
	spec.Report("Starting a local cluster with Kubernetes " + spec.Kubernetes)
	dir, err := rundir.Create(name)
	if err != nil {
		return nil, err
	}
	c := &cluster{dir: dir, version: spec.Kubernetes}
	if err := c.start(ctx, programs, spec.APIServerFlags); err != nil {
		return nil, errors.Join(err, c.Close(ctx))
	}
	return c, nil
}

func (b Backend) programs(ctx context.Context, spec harness.ClusterSpec) (dir string, err error) {
	if b.Binaries != "" {
		return filepath.Abs(b.Binaries)
	}
	store, err := b.store()
	if err != nil {
		return "", err
	}
	return store.Get(ctx, spec.Kubernetes, spec.Report)
}

func (b Backend) store() (binaries.Store, error) {
	sources := []binaries.Source{binaries.Conda{}, binaries.Download{Site: binaries.ReleaseSite}, binaries.Build{}}
	if b.Source != "" {
		i := slices.Index([]Source{SourceConda, SourceRelease, SourceGo}, b.Source)
		if i < 0 {
			return binaries.Store{}, fmt.Errorf("%q is not a source of binaries; use %s, %s or %s", b.Source, SourceConda, SourceRelease, SourceGo)
		}
		sources = sources[i : i+1]
	}
	dir, err := rundir.Cache("kubernetes")
	return binaries.Store{Dir: dir, Sources: sources}, err
}
