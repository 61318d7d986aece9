package probe

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenterhook/tenterhook/core/internal/api"
	"github.com/tenterhook/tenterhook/core/internal/collect"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/prose"
	"github.com/tenterhook/tenterhook/internal/sample"
)

// route has the API server connect to the backend, to learn whether it can.
func (p *Prober) route(ctx context.Context, snap *collect.Builder, b *backend.Backend, endpoints []*snapshot.Pod) {
	if _, ok := b.TargetPort(); !ok || b.Service.ExternalName != "" || b.Service.PodsKnown && len(endpoints) == 0 {
		return
	}
	wait := waitFor(b.Hooks)
	reply, err := p.proxy(ctx, b.Ref, wait)
	if backend.ReplyFailed(reply) && reply.Outcome == snapshot.Silent {
		// It may be our own link that is slow.
		start := time.Now()
		p.api.Version(ctx)
		if lag := time.Since(start); lag > wait/4 {
			reply, err = p.proxy(ctx, b.Ref, wait+2*lag)
		}
	} else if backend.ReplyFailed(reply) {
		// The proxy may have picked an endpoint that was just leaving.
		reply, err = p.proxy(ctx, b.Ref, wait)
	}
	if err != nil {
		snap.NoteUnchecked(collect.Failed("the API server's route to Services in "+b.Ref.Namespace, err, "get", "services/proxy", b.Ref.Namespace))
	}
	for _, hook := range b.Hooks {
		hook.Probes.Route = reply
	}
}

// proxy returns neither a reply nor an error when the Service has no endpoint.
func (p *Prober) proxy(parent context.Context, ref *snapshot.ServiceRef, wait time.Duration) (*snapshot.Reply, error) {
	ctx, cancel := context.WithTimeout(parent, wait)
	defer cancel()
	name := "https:" + ref.Name + ":" + strconv.Itoa(int(ref.Port))
	// Any answer will do. For the root path, the API server would give one itself.
	status, err := p.api.Touch(ctx, p.api.Request(http.MethodGet, api.Core("services", ref.Namespace), name, "proxy", sample.Name))
	switch {
	case err == nil:
		return &snapshot.Reply{Outcome: snapshot.OK, Status: status}, nil
	case parent.Err() != nil:
		return nil, err
	case errors.Is(err, context.DeadlineExceeded):
		return &snapshot.Reply{Outcome: snapshot.Silent, Detail: "no answer", Took: wait}, nil
	}
	text := err.Error()
	reason, reached := strings.CutPrefix(text, "error trying to reach service: ")
	switch {
	case reached:
		return &snapshot.Reply{Outcome: routeOutcome(reason), Detail: prose.Clip(reason)}, nil
	case strings.Contains(text, "no endpoints available"):
		return nil, nil
	case !errors.As(err, new(*apierrors.StatusError)), apierrors.IsTooManyRequests(err), apierrors.IsTimeout(err), strings.Contains(text, `"services/proxy"`):
		return nil, err
	default:
		// An aggregated API turns us away in the API server's own format.
		return &snapshot.Reply{Outcome: snapshot.OK, Status: status}, nil
	}
}

func routeOutcome(reason string) snapshot.Outcome {
	has := func(words string) bool { return strings.Contains(reason, words) }
	switch {
	case has("connection refused"):
		return snapshot.Closed
	case has("HTTP response to HTTPS client"), has("does not look like a TLS handshake"):
		return snapshot.Plaintext
	case has("tls: "):
		return snapshot.Refused
	case has("timeout"), has("timed out"):
		return snapshot.Silent
	// HTTP/2 begins only after the handshake, so its errors show that the route is open.
	case has("EOF"), has("connection reset"), has("broken pipe"), has("http2: "), has("closed network connection"), has("closed idle connection"):
		return snapshot.Dropped
	default:
		return snapshot.Unrouted
	}
}
