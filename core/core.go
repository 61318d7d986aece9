// Package core names the root cause of a failing Kubernetes hook, and repairs
// it. A hook is anything that the API server calls out to: an admission webhook,
// a conversion webhook or an aggregated APIService.
//
// It needs only a connection to a cluster, and knows no product by name.
package core

import (
	"context"

	"k8s.io/client-go/rest"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/internal/inspect"
	"github.com/tenterhook/tenterhook/core/snapshot"
)

// ErrNoSuchHook is returned for a name in Options.Hooks that nothing has.
var ErrNoSuchHook = inspect.ErrNoSuchHook

// Options narrow and shape a diagnosis. The zero value examines every hook.
type Options = diagnose.Options

// Diagnose reports what is wrong with a cluster's hooks now. It changes nothing.
func Diagnose(ctx context.Context, config *rest.Config, options Options) (*diagnose.Result, error) {
	snap, err := Inspect(ctx, config, options)
	if err != nil {
		return nil, err
	}
	return diagnose.Run(snap, options.Answers), nil
}

// Inspect gathers the evidence for a diagnosis, which [diagnose.Run] judges and package
// bundle saves. It changes nothing.
func Inspect(ctx context.Context, config *rest.Config, options Options) (*snapshot.Snapshot, error) {
	return inspect.Cluster(ctx, config, options)
}
