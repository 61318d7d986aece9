package backend

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/podspec"
)

// Backend links the hooks that share an address to what is behind it.
type Backend struct {
	// Name is the Service as NAMESPACE/NAME, or the host of a URL.
	Name string
	// Host is the name for which the API server verifies the certificate.
	Host  string
	Hooks []*snapshot.Hook
	// Ref is nil for a backend outside the cluster.
	Ref *snapshot.ServiceRef
	// Namespace is never nil. In the Facts, a large one has only what is linked to the Service.
	Namespace *snapshot.Namespace
	// Service is nil when it is outside the cluster or could not be read.
	Service *snapshot.Service
	// Pods are those that the Service selects.
	Pods []*snapshot.Pod

	Snapshot *snapshot.Snapshot
	index    *index
}

// All groups the hooks that were asked about, in a fixed order.
func All(snap *snapshot.Snapshot) []*Backend {
	nowhere := Backend{Snapshot: snap, Namespace: &snapshot.Namespace{}, index: indexOf(snap)}
	type address struct {
		service snapshot.ServiceRef
		url     string
	}
	var backends []*Backend
	known := map[address]*Backend{}
	for _, hook := range slices.SortedFunc(slices.Values(snap.Hooks), CompareHooks) {
		if hook.Bystander {
			continue
		}
		key := address{ptr.Deref(hook.Service, snapshot.ServiceRef{}), hook.URL}
		if known[key] == nil {
			b := new(nowhere)
			// A URL that only looks like a Service's name may be in a managed control plane.
			if b.Name = URLOf(hook).Host; hook.Service != nil && (hook.URL == "" || !absent(snap, *hook.Service)) {
				b = nowhere.At(*hook.Service)
			}
			b.Host = HostOf(hook)
			known[key], backends = b, append(backends, b)
		}
		known[key].Hooks = append(known[key].Hooks, hook)
	}
	slices.SortStableFunc(backends, func(a, b *Backend) int { return cmp.Compare(a.Name, b.Name) })
	return backends
}

func absent(snap *snapshot.Snapshot, ref snapshot.ServiceRef) bool {
	service := snap.Namespace(ref.Namespace).Service(ref.Name)
	return service != nil && service.Absent
}

// At returns what is behind a port of another Service, with no hooks.
func (b *Backend) At(ref snapshot.ServiceRef) *Backend {
	there := &Backend{Name: ref.String(), Host: ref.Host(), Ref: &ref, Namespace: b.Snapshot.Namespace(ref.Namespace), Snapshot: b.Snapshot, index: b.index}
	there.Service = there.Namespace.Service(ref.Name)
	switch large := b.index.namespaces[ref.Namespace]; {
	case there.Service == nil:
	case large != nil:
		there.Pods = large.selected(there.Service)
	default:
		there.Pods = PodsBehind(there.Namespace, there.Service)
	}
	return there
}

// TargetPort is where the Service sends the hooks' port, if it has that port.
func (b *Backend) TargetPort() (intstr.IntOrString, bool) {
	if b.Service != nil {
		if i := PortIndex(b.Service, b.Ref.Port); i >= 0 {
			return b.Service.Ports[i].TargetPort, true
		}
	}
	return intstr.IntOrString{}, false
}

// Target is the port of a pod that gets the hooks' traffic, or 0.
func (b *Backend) Target(pod *snapshot.Pod) int32 {
	port, _ := b.TargetPort()
	return podspec.Target(&pod.Spec, port)
}

// Endpoints lists the pods that get the hooks' traffic.
func (b *Backend) Endpoints() []*snapshot.Pod {
	return lists.Filter(b.Pods, func(p *snapshot.Pod) bool {
		return !p.Leaving && b.Target(p) != 0 && (p.Ready || b.Service.PublishNotReady && Running(p))
	})
}

// WorkloadsAmong lists those that have a pod behind the Service, or would have.
func (b *Backend) WorkloadsAmong(workloads []*snapshot.Workload) []*snapshot.Workload {
	return lists.Filter(workloads, func(w *snapshot.Workload) bool {
		return w.Kind != "Job" && Selects(b.Service, w.PodLabels) || slices.ContainsFunc(b.Pods, func(p *snapshot.Pod) bool { return p.Workload == w.Key() })
	})
}

// Answer is the handshake with the port of a pod that gets the hooks' traffic,
// or nil.
func (b *Backend) Answer(pod *snapshot.Pod) *snapshot.Handshake {
	return HandshakeAt(pod, b.Target(pod), b.Host)
}

// Suspect is a backend that deserves a closer look.
type Suspect struct {
	*Backend
	// Search asks for its neighbours and for Secrets that it does not mount,
	// because what it mounts does not account for what it serves.
	Search bool
	// Scan asks for handshakes with other ports and pods, because the one that
	// gets its traffic does not answer to its name.
	Scan bool
}

// OtherServices lists the other Services that may be the one that the hooks mean.
func (b *Backend) OtherServices() []*snapshot.Service {
	index, most, services := b.index.services(), maxSearched, b.Namesakes()
	if b.index.namespaces[b.Ref.Namespace] != nil {
		most, services = maxFollowed, append(services, lists.First(b.RenamedServices(b.Ref.Namespace), maxFollowed)...)
	}
	services = append(services, lists.First(b.ServicesIn(b.Ref.Namespace, false), most)...)
	for _, release := range lists.Set(lists.Map(b.Hooks, func(h *snapshot.Hook) string { return ReleaseName(h.Meta) })) {
		services = slices.Concat(services, lists.First(index.get(byRelease, "false", release), most), lists.First(index.get(byRelease, "true", release), most))
	}
	services = lists.Filter(services, b.Resembles)
	slices.SortFunc(services, func(a, b *snapshot.Service) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return slices.Compact(services)
}

// Resembles reports whether a Service belongs to the same product as the hooks:
// it has the name that they use, came with their release, or is where they look and
// has no hook of its own.
func (b *Backend) Resembles(service *snapshot.Service) bool {
	if service.Absent || service.Name == b.Ref.Name && service.Namespace == b.Ref.Namespace {
		return false
	}
	release := ReleaseName(service.Meta)
	return service.Name == b.Ref.Name ||
		release != "" && slices.ContainsFunc(b.Hooks, func(h *snapshot.Hook) bool { return ReleaseName(h.Meta) == release }) ||
		b.Service.Absent && service.Namespace == b.Ref.Namespace && len(b.HooksOf(service)) == 0
}

// CompareHooks orders hooks by kind and name.
func CompareHooks(a, b *snapshot.Hook) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Object, b.Object), cmp.Compare(a.Name, b.Name))
}
