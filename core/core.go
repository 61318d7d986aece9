// Package core names the root cause of a failing Kubernetes hook, and repairs
// it. A hook is anything that the API server calls out to: an admission webhook,
// a conversion webhook or an aggregated APIService.
//
// It needs only a connection to a cluster, and knows no product by name.
package core

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/internal/cause"
	"github.com/tenterhook/tenterhook/core/internal/collect"
	"github.com/tenterhook/tenterhook/core/internal/probe"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
)

// ErrNoSuchHook is returned for a name in [Options.Hooks] that nothing has.
var ErrNoSuchHook = errors.New("no webhook configuration, CRD or APIService is named")

// Options narrow and shape a diagnosis. The zero value examines every hook.
type Options struct {
	// Hooks names the configurations, CRDs and APIServices to examine.
	Hooks []string
	// IgnoreNotFound accepts names in Hooks that nothing has.
	IgnoreNotFound bool
	// NoProbe reads objects only.
	NoProbe bool
	// ContactURLs allows connections from this machine to hooks outside the
	// cluster.
	ContactURLs bool
	// Thorough takes at every backend the closer look that is otherwise kept for
	// those that seem broken.
	Thorough bool
	// Answers completes the plans that need a person's knowledge or consent.
	Answers plan.Answers
}

// Diagnose reports what is wrong with a cluster's hooks now. It changes nothing.
func Diagnose(ctx context.Context, config *rest.Config, options Options) (*diagnose.Result, error) {
	snap, err := Inspect(ctx, config, options)
	if err != nil {
		return nil, err
	}
	return diagnose.Run(snap, options.Answers), nil
}

// Inspect gathers the evidence for a diagnosis: a little about every backend,
// then more about those that look broken. It changes nothing. A pod that has just
// started without a readiness probe is given ten seconds to listen.
func Inspect(ctx context.Context, config *rest.Config, options Options) (*snapshot.Snapshot, error) {
	// The node's clock may be ahead of ours, or the pods may keep coming.
	deadline := time.Now().Add(cause.ListeningTime + time.Second)
	for {
		last := time.Now().After(deadline)
		snap, err := inspect(ctx, config, options)
		if err != nil || last || !cause.Premature(snap) {
			return snap, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(time.Second):
		}
	}
}

func inspect(ctx context.Context, config *rest.Config, options Options) (*snapshot.Snapshot, error) {
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", config.Host, err)
	}
	reader, err := collect.NewReader(config, client)
	if err != nil {
		return nil, err
	}
	prober, err := probe.New(config, client)
	if err != nil {
		return nil, err
	}
	prober.ContactURLs = options.ContactURLs

	snap, err := reader.Read(ctx, options.Hooks)
	if err != nil {
		return nil, err
	}
	if len(snap.NotFound) > 0 && !options.IgnoreNotFound {
		return nil, fmt.Errorf("%w %s", ErrNoSuchHook, strings.Join(snap.NotFound, ", "))
	}
	if options.NoProbe {
		snap.Miss(snapshot.Unchecked{What: "what the backends answer", Reason: "probes are turned off", Skipped: true})
	} else {
		prober.Probe(ctx, snap)
	}

	suspects := cause.Suspects(snap.Snapshot)
	if options.Thorough {
		for _, b := range backend.All(snap.Snapshot) {
			if !slices.ContainsFunc(suspects, func(s backend.Suspect) bool { return s.Hooks[0] == b.Hooks[0] }) {
				suspects = append(suspects, backend.Suspect{Backend: b, Search: true})
			}
		}
	}
	chosen := options.Answers.Set[plan.SetService]
	if err := reader.ReadDetails(ctx, suspects, chosen); err != nil {
		return nil, err
	}
	if !options.NoProbe {
		prober.Explore(ctx, snap, suspects, snap.Service(chosen))
	}
	snap.Settle()
	return snap.Snapshot, ctx.Err()
}
