package snapshot

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"
)

// Backend links the hooks that share an address to what is behind it.
type Backend struct {
	// Name is the Service as NAMESPACE/NAME, or the host of a URL.
	Name string
	// Host is the name for which the API server verifies the certificate.
	Host  string
	Hooks []*Hook
	// Ref is nil for a backend outside the cluster.
	Ref *ServiceRef
	// Namespace is never nil. Of a release, it has only what is linked to the Service.
	Namespace *Namespace
	// Service is nil when it is outside the cluster or could not be read.
	Service *Service
	// Pods are those that the Service selects.
	Pods []*Pod
}

// Backends groups the hooks that were asked about, in a fixed order.
func (s *Snapshot) Backends() []*Backend {
	type address struct {
		service ServiceRef
		url     string
	}
	var backends []*Backend
	known := map[address]*Backend{}
	for _, hook := range slices.SortedFunc(slices.Values(s.Hooks), compareHooks) {
		if hook.Bystander {
			continue
		}
		key := address{url: hook.URL}
		backend := &Backend{Name: hook.Address().Host, Namespace: &Namespace{}}
		if hook.Service != nil {
			key.service = *hook.Service
		}
		if known[key] == nil {
			if hook.Service != nil {
				backend = s.BackendAt(*hook.Service)
			}
			backend.Host = hook.Host()
			known[key], backends = backend, append(backends, backend)
		}
		known[key].Hooks = append(known[key].Hooks, hook)
	}
	slices.SortStableFunc(backends, func(a, b *Backend) int { return cmp.Compare(a.Name, b.Name) })
	return backends
}

// BackendAt returns what is behind a port of a Service, with no hooks.
func (s *Snapshot) BackendAt(ref ServiceRef) *Backend {
	backend := &Backend{Name: ref.String(), Host: ref.Host(), Ref: &ref, Namespace: s.Namespace(ref.Namespace)}
	if backend.Service = backend.Namespace.Service(ref.Name); backend.Service != nil {
		if s.Release != nil {
			backend.Namespace = s.Release.around(backend.Namespace, backend.Service)
		}
		backend.Pods = backend.Namespace.Selected(backend.Service)
	}
	return backend
}

// TargetPort is where the Service sends the hooks' port, if it has that port.
func (b *Backend) TargetPort() (intstr.IntOrString, bool) {
	if b.Service != nil {
		if i := b.Service.PortIndex(b.Ref.Port); i >= 0 {
			return b.Service.Ports[i].TargetPort, true
		}
	}
	return intstr.IntOrString{}, false
}

// Target is the port of a pod that gets the hooks' traffic, or 0.
func (b *Backend) Target(pod *Pod) int32 {
	port, _ := b.TargetPort()
	return pod.Spec.Target(port)
}

// Endpoints lists the pods that get the hooks' traffic.
func (b *Backend) Endpoints() []*Pod {
	return Filter(b.Pods, func(p *Pod) bool {
		return !p.Leaving && b.Target(p) != 0 && (p.Ready || b.Service.PublishNotReady && p.Running())
	})
}

// Answer is the handshake with the port of a pod that gets the hooks' traffic,
// or nil.
func (b *Backend) Answer(pod *Pod) *Handshake { return pod.Handshake(b.Target(pod), b.Host) }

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

// Candidates lists the other Services that may be the one that the hooks mean.
func (s *Snapshot) Candidates(b *Backend) []*Service {
	var services []*Service
	for _, namespace := range s.Namespaces {
		services = append(services, Filter(namespace.Services, b.resembles)...)
	}
	slices.SortFunc(services, func(a, b *Service) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return services
}

// resembles reports whether a Service belongs to the same product as the hooks:
// it has the name that they use, or came with their release.
func (b *Backend) resembles(service *Service) bool {
	if service.Absent || service.Name == b.Ref.Name && service.Namespace == b.Ref.Namespace {
		return false
	}
	release := service.Release()
	return service.Name == b.Ref.Name ||
		release != "" && slices.ContainsFunc(b.Hooks, func(h *Hook) bool { return h.Meta.Release() == release })
}

// HooksOf lists the hooks that refer to a Service, bystanders included.
func (s *Snapshot) HooksOf(service *Service) []*Hook {
	return Filter(s.Hooks, func(h *Hook) bool {
		return h.Service != nil && h.Service.Name == service.Name && h.Service.Namespace == service.Namespace
	})
}
