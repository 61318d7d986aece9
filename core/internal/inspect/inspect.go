// Package inspect takes the Snapshot of a cluster: it reads, probes, and looks closer at
// what the rules find suspect.
package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/internal/api"
	"github.com/tenterhook/tenterhook/core/internal/cause"
	"github.com/tenterhook/tenterhook/core/internal/collect"
	"github.com/tenterhook/tenterhook/core/internal/probe"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
)

// ErrNoSuchHook is returned for a name in [diagnose.Options.Hooks] that nothing has.
var ErrNoSuchHook = errors.New("no webhook configuration, CRD or APIService is named")

// Cluster gathers the evidence for a diagnosis: a little about every backend,
// then more about those that look broken. It changes nothing. A pod that has just
// started without a readiness probe is given ten seconds to listen.
func Cluster(ctx context.Context, config *rest.Config, options diagnose.Options) (*snapshot.Snapshot, error) {
	// The node's clock may be ahead of ours, or the pods may keep coming.
	deadline := time.Now().Add(cause.ListeningTime + time.Second)
	for {
		last := time.Now().After(deadline)
		snap, err := once(ctx, config, options)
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

func once(ctx context.Context, config *rest.Config, options diagnose.Options) (*snapshot.Snapshot, error) {
	client, err := api.New(config)
	if err != nil {
		return nil, err
	}
	reader, prober := collect.NewReader(client), probe.New(client)
	prober.ContactURLs = options.ContactURLs

	snap, err := reader.Read(ctx, options.Hooks)
	if err != nil {
		return nil, err
	}
	if len(snap.NotFound) > 0 && !options.IgnoreNotFound {
		return nil, fmt.Errorf("%w %s", ErrNoSuchHook, strings.Join(snap.NotFound, ", "))
	}
	if options.NoProbe {
		snap.NoteUnchecked(snapshot.Unchecked{What: "what the backends answer", Reason: "probes are turned off", Skipped: true})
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
		prober.Explore(ctx, snap, suspects, backend.FindService(snap.Snapshot, chosen))
	}
	snap.Finish()
	if len(suspects) > 0 {
		if namespaces := cause.Reissuing(snap.Snapshot, options.Answers); len(namespaces) > 0 {
			reader.ReadRemoteUses(ctx, namespaces)
		}
	}
	return snap.Snapshot, ctx.Err()
}
