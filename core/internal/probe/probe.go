// Package probe asks a cluster's hooks how they are, and adds the answers to a
// Snapshot. It changes nothing: what it sends is a read, a dry run, or a
// synthetic review that is marked as one.
//
// No one probe is enough. A port-forward shows the certificate that a pod
// serves, but bypasses the network. The API server's proxy takes the real route,
// but verifies nothing. A dry run is the real thing, but may ride a connection
// from before the fault, and says nothing of a hook that fails open.
package probe

import (
	"cmp"
	"context"
	"net"
	"slices"
	"time"

	"github.com/tenterhook/tenterhook/core/internal/api"
	"github.com/tenterhook/tenterhook/core/internal/collect"
	"github.com/tenterhook/tenterhook/core/internal/pace"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/podspec"
)

const (
	// width is how many backends, and how many pods of each, are probed at a time.
	width = 8
	// maxWait bounds each probe, however long the hook's own timeout.
	maxWait = 10 * time.Second
	// minWait keeps a slow link to the API server from looking like a dead hook.
	minWait = 2 * time.Second
)

// conventionalPorts are where webhook libraries listen unless they are told
// otherwise, which a pod's spec then does not show.
var conventionalPorts = []int32{9443, 8443, 443}

// Prober probes the backends of one cluster.
type Prober struct {
	// ContactURLs allows connections from this machine to hooks outside the
	// cluster.
	ContactURLs bool

	api *api.Client

	calls      pace.Memo[string, struct{}]
	namespaces pace.Memo[string, string]
}

// New returns a Prober for one Snapshot of a cluster.
func New(client *api.Client) *Prober { return &Prober{api: client} }

// Probe shakes hands with every endpoint of every hook, sends each hook a
// review, and has the API server reach and call it.
func (p *Prober) Probe(ctx context.Context, snap *collect.Builder) {
	// Backends may share pods, so pods are read only before and after the probes.
	type errand struct {
		*backend.Backend
		endpoints []*snapshot.Pod
		called    time.Time
		missed    []snapshot.Unchecked
	}
	var errands []*errand
	for _, b := range backend.All(snap.Snapshot) {
		errands = append(errands, &errand{Backend: b, endpoints: b.Endpoints()})
	}
	pace.Each(width, errands, func(e *errand) {
		e.called = time.Now()
		pace.All(
			func() { p.visit(ctx, snap, e.Backend, e.endpoints) },
			func() { p.route(ctx, snap, e.Backend, e.endpoints) },
			func() { e.missed = p.call(ctx, e.Backend) },
		)
	})
	pace.Each(width, errands, func(e *errand) {
		callAgain(ctx, e.Backend, snap.Taken, e.called, func() {
			// A Prober remembers its dry runs.
			e.missed = New(p.api).call(ctx, e.Backend)
		})
	})
	for _, e := range errands {
		// A call is only a second opinion where the backend has answered us itself.
		answered := e.Hooks[0].Probes.Direct != nil ||
			slices.ContainsFunc(e.endpoints, func(pod *snapshot.Pod) bool { return e.Answer(pod) != nil })
		nobody := e.Service != nil && (e.Service.Absent || e.Service.PodsKnown && len(e.endpoints) == 0)
		for _, miss := range e.missed {
			miss.Skipped = miss.Skipped || answered
			if !nobody && (!answered || miss.Permission != "") {
				snap.NoteUnchecked(miss)
			}
		}
	}
}

// visit connects to the backend itself.
func (p *Prober) visit(ctx context.Context, snap *collect.Builder, b *backend.Backend, endpoints []*snapshot.Pod) {
	switch {
	case b.Ref == nil && p.ContactURLs:
		address := net.JoinHostPort(b.Host, cmp.Or(backend.URLOf(b.Hooks[0]).Port(), "443"))
		target := &target{host: b.Host, wait: waitFor(b.Hooks), dial: dialDirectly(address), direct: true}
		defer target.close()
		// Whether this machine can reach a URL says nothing of the API server.
		if handshake, err := target.shake(ctx); err != nil {
			snap.NoteUnchecked(snapshot.Unchecked{What: "certificate of " + b.Name, Reason: "from this machine: " + err.Error()})
		} else {
			for _, hook := range b.Hooks {
				hook.Probes.Direct = &handshake
			}
			target.reviewAll(ctx, p.api, b.Hooks, &handshake)
		}
	case b.Ref == nil:
		snap.NoteUnchecked(snapshot.Unchecked{
			What: "certificate of " + b.Name, Skipped: true,
			Reason: "a URL is contacted from this machine only with --contact-urls",
		})
	default:
		// One replica answers for all: they differ in certificates, not in code.
		reviewer := make(chan struct{}, 1)
		reviewer <- struct{}{}
		pace.Each(width, endpoints, func(pod *snapshot.Pod) {
			// However short the hooks' timeout, a busy tunnel must not pass for a hung pod.
			target := p.podTarget(pod, b.Target(pod), b.Host, maxWait)
			defer target.close()
			handshake, ok := p.shakePod(ctx, snap, pod, target)
			if !ok {
				return
			}
			if handshake.Outcome == snapshot.OK {
				select {
				case <-reviewer:
					target.reviewAll(ctx, p.api, b.Hooks, &handshake)
				default:
				}
			}
			snap.Record(pod, handshake)
		})
	}
}

// Explore shakes hands with the other ports and pods that could be the right
// ones for a suspect: its own pods' other ports, its neighbours, and the
// Services that its hooks may mean.
func (p *Prober) Explore(ctx context.Context, snap *collect.Builder, suspects []backend.Suspect, also *snapshot.Service) {
	type visit struct {
		pod  *snapshot.Pod
		port int32
	}
	var visits []visit
	hosts := map[visit]string{}
	plan := func(pod *snapshot.Pod, host string, ports ...int32) {
		for _, port := range ports {
			v := visit{pod, port}
			if _, planned := hosts[v]; !planned && port != 0 && backend.Running(pod) && backend.HandshakeAt(pod, port, host) == nil {
				hosts[v], visits = host, append(visits, v)
			}
		}
	}
	for _, suspect := range suspects {
		if suspect.Service == nil {
			continue
		}
		b := suspect.At(*suspect.Ref)
		b.Hooks = suspect.Hooks
		for _, pod := range b.Pods {
			plan(pod, suspect.Host, b.Target(pod))
			for _, port := range b.Service.Ports {
				plan(pod, suspect.Host, podspec.Target(&pod.Spec, port.TargetPort))
			}
		}
		if suspect.Scan {
			for _, workload := range b.Namespace.Workloads {
				if pods := lists.Filter(backend.PodsOf(b.Namespace, workload), backend.Running); len(pods) > 0 {
					plan(pods[0], suspect.Host, otherPorts(b, pods[0])...)
				}
			}
			for _, pod := range lists.Filter(b.Pods, func(p *snapshot.Pod) bool { return backend.WorkloadOf(b.Namespace, p) == nil }) {
				plan(pod, suspect.Host, otherPorts(b, pod)...)
			}
		}
		if len(b.Pods) > 0 {
			continue
		}
		for _, service := range append(b.OtherServices(), also) {
			if service == nil {
				continue
			}
			for _, port := range service.Ports {
				candidate := suspect.At(backend.RefTo(service, port.Port))
				for _, pod := range candidate.Endpoints() {
					plan(pod, candidate.Host, candidate.Target(pod))
				}
			}
		}
	}
	pace.Each(width, visits, func(v visit) {
		target := p.podTarget(v.pod, v.port, hosts[v], maxWait/2)
		defer target.close()
		if handshake, ok := p.shakePod(ctx, snap, v.pod, target); ok {
			snap.Record(v.pod, handshake)
		}
	})
}

// maxPorts bounds the handshakes with one pod.
const maxPorts = 12

func otherPorts(b *backend.Backend, pod *snapshot.Pod) []int32 {
	ports := append([]int32{b.Target(pod)}, podspec.Ports(&pod.Spec)...)
	// On a node's address, a port that the pod does not name is somebody else's.
	if !pod.NodeAddress && backend.Selects(b.Service, pod.Labels) {
		ports = slices.Concat(ports[:min(len(ports), maxPorts-len(conventionalPorts))], conventionalPorts)
	}
	return ports[:min(len(ports), maxPorts)]
}

// waitFor is how long the most patient of the hooks would wait, within bounds.
func waitFor(hooks []*snapshot.Hook) time.Duration {
	longest := minWait
	for _, hook := range hooks {
		longest = max(longest, backend.TimeoutOf(hook))
	}
	return min(longest, maxWait)
}
