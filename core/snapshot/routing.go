package snapshot

import (
	"slices"
	"strings"
	"time"

	"github.com/tenterhook/tenterhook/core/symptom"
)

// routingLag is the longest that kube-proxy and the aggregator should trail a pod
// that has become ready.
const routingLag = 30 * time.Second

func (p *Pod) justReady(now time.Time) bool { return now.Sub(p.ReadySince) <= routingLag }

// Trailing reports whether the API server finds nobody at a backend whose pods have
// only just become ready, and have answered us. That passes by itself in a moment.
func (b *Backend) Trailing(now time.Time) bool {
	return slices.ContainsFunc(b.Hooks, (*Hook).foundNobody) && b.reachable() &&
		!slices.ContainsFunc(b.Endpoints(), func(p *Pod) bool { return !p.justReady(now) })
}

// LostCall reports whether a call may have failed only because it was made as
// a pod became ready. kube-proxy lifts a Service's REJECT rule before it writes the
// NAT rules, and a connection that begins in between never gets through. Nor does
// one that is sent to the pod that the new one replaces.
func (b *Backend) LostCall(now time.Time) bool {
	return slices.ContainsFunc(b.Hooks, (*Hook).heardNothing) && b.reachable() &&
		slices.ContainsFunc(b.Pods, func(p *Pod) bool { return p.justReady(now) })
}

// reachable reports whether every endpoint has answered us, and the API server's
// proxy, which bypasses the Service's address, has no complaint.
func (b *Backend) reachable() bool {
	endpoints := b.Endpoints()
	return len(endpoints) > 0 && !b.Hooks[0].Probes.Route.Failed() &&
		!slices.ContainsFunc(endpoints, func(p *Pod) bool { return b.Answer(p) == nil || b.Answer(p).Outcome != OK })
}

func (h *Hook) foundNobody() bool {
	call := h.Probes.Call
	return call.Failed() && (call.Symptom == symptom.ConnectionRefused || call.Symptom == symptom.NoEndpoints ||
		h.API != nil && call.Symptom == symptom.DiscoveryFailed && h.API.Unavailable != "" && !strings.Contains(h.API.Unavailable, "x509"))
}

// heardNothing reports whether a call got no answer, though our review did in time.
func (h *Hook) heardNothing() bool {
	call := h.Probes.Call
	return call.Failed() && !h.Probes.Review.Slow(h) &&
		slices.Contains([]symptom.ID{symptom.Timeout, symptom.NoRoute, symptom.ConnectionRefused, symptom.ConnectionClosed}, call.Symptom)
}
