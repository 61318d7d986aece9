package backend

import (
	"slices"
	"strings"
	"time"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
)

// routingLag is the longest that kube-proxy and the aggregator should trail a pod
// that has become ready.
const routingLag = 30 * time.Second

func justReady(p *snapshot.Pod, now time.Time) bool { return now.Sub(p.ReadySince) <= routingLag }

// EndpointsLagging reports whether the API server finds nobody at a backend whose pods have
// only just become ready, and have answered us. That passes by itself in a moment.
func (b *Backend) EndpointsLagging(now time.Time) bool {
	return slices.ContainsFunc(b.Hooks, foundNobody) && b.reachable() &&
		!slices.ContainsFunc(b.Endpoints(), func(p *snapshot.Pod) bool { return !justReady(p, now) })
}

// LostCall reports whether a call may have failed only because it was made as
// a pod became ready. kube-proxy lifts a Service's REJECT rule before it writes the
// NAT rules, and a connection that begins in between never gets through. Nor does
// one that is sent to the pod that the new one replaces.
func (b *Backend) LostCall(now time.Time) bool {
	return slices.ContainsFunc(b.Hooks, heardNothing) && b.reachable() &&
		slices.ContainsFunc(b.Endpoints(), func(p *snapshot.Pod) bool { return justReady(p, now) })
}

// reachable reports whether every endpoint has answered us, and the API server's
// proxy, which bypasses the Service's address, has no complaint.
func (b *Backend) reachable() bool {
	endpoints := b.Endpoints()
	return len(endpoints) > 0 && !ReplyFailed(b.Hooks[0].Probes.Route) &&
		!slices.ContainsFunc(endpoints, func(p *snapshot.Pod) bool { return b.Answer(p) == nil || b.Answer(p).Outcome != snapshot.OK })
}

func foundNobody(h *snapshot.Hook) bool {
	call := h.Probes.Call
	return CallFailed(call) && (call.Symptom == symptom.ConnectionRefused || call.Symptom == symptom.NoEndpoints ||
		h.API != nil && call.Symptom == symptom.DiscoveryFailed && h.API.Unavailable != "" && !strings.Contains(h.API.Unavailable, "x509"))
}

// heardNothing reports whether a call got no answer, though our review did in time.
func heardNothing(h *snapshot.Hook) bool {
	call := h.Probes.Call
	return CallFailed(call) && !SlowReply(h.Probes.Review, h) &&
		slices.Contains([]symptom.ID{symptom.Timeout, symptom.NoRoute, symptom.ConnectionRefused, symptom.ConnectionClosed}, call.Symptom)
}
