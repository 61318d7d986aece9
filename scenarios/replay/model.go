package replay

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenterhook/tenterhook/core/bundle"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
)

// model is what to build. It knows no cause: were it to build what was diagnosed, a
// wrong diagnosis would confirm itself.
type model struct {
	// backends are as they were captured.
	backends []*backend.Facts
	// snap is a copy of the capture, edited so that every hook leads to a Service with
	// workloads. It still has the captured certificates.
	snap *snapshot.Snapshot
	// suspects are the hooks to call, in groups for each of which one call will do.
	suspects [][]snapshot.HookRef
	// sandbox is the replay's own namespace, for requests and outside servers.
	sandbox string

	standIns []*standIn
	// cutOff lists the namespaces that the API server could not reach.
	cutOff []string
	// requests is never empty.
	requests []*request
	gaps     []string
}

func newModel(name string, captured *snapshot.Snapshot, suspects [][]snapshot.HookRef) (*model, error) {
	snap, err := bundle.Copy(captured)
	if err != nil {
		return nil, err
	}
	m := &model{backends: lists.Map(backend.All(captured), backend.Of), snap: snap, suspects: suspects, sandbox: "replay-" + name}
	m.replaceOutsideServers()
	if err := m.addStandIns(); err != nil {
		return nil, err
	}
	m.chooseNetwork()
	m.chooseRequests()
	m.noteAbsentControllers()
	return m, nil
}

// gap records, once, a way in which the replay is not what was captured.
func (m *model) gap(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(m.gaps, text) {
		m.gaps = append(m.gaps, text)
	}
}

func (m *model) namespaces() []*snapshot.Namespace {
	return lists.Map(slices.Sorted(maps.Keys(m.snap.Namespaces)), m.snap.Namespace)
}

func among(refs []snapshot.HookRef) func(*snapshot.Hook) bool {
	return func(h *snapshot.Hook) bool { return slices.Contains(refs, h.HookRef) }
}

func (m *model) suspected(hook *snapshot.Hook) bool {
	return slices.ContainsFunc(m.suspects, func(refs []snapshot.HookRef) bool { return among(refs)(hook) })
}

// factsOf returns the captured backend of a hook, or nil for a bystander.
func (m *model) factsOf(hook *snapshot.Hook) *backend.Facts {
	for _, f := range m.backends {
		if slices.ContainsFunc(f.Hooks, func(h *snapshot.Hook) bool { return h.HookRef == hook.HookRef }) {
			return f
		}
	}
	return nil
}

// hooksAt lists the hooks whose Service selects pods with these labels.
func hooksAt(snap *snapshot.Snapshot, n *snapshot.Namespace, labels map[string]string) []*snapshot.Hook {
	var hooks []*snapshot.Hook
	for _, service := range n.Services {
		if backend.Selects(service, labels) {
			hooks = append(hooks, backend.HooksCalling(snap, service)...)
		}
	}
	return hooks
}

func headless(service *snapshot.Service) bool {
	return service != nil && service.ClusterIP == corev1.ClusterIPNone
}

// chooseNetwork drops the API server's packets where they were seen to get lost on
// their way to a server.
func (m *model) chooseNetwork() {
	for _, hook := range m.snap.Hooks {
		switch f := m.factsOf(hook); {
		case f == nil:
		case f.CutOff() && !f.NoEndpoints() && !f.SelectsNothing() && !headless(f.Service):
			m.cutOff = lists.Set(append(m.cutOff, hook.Service.Namespace))
			m.gap("the network is not in the bundle: the replay itself drops the API server's packets to namespace %s", hook.Service.Namespace)
			m.shortenTimeouts(hook)
		case f.Sidecar() != "" && m.suspected(hook):
			m.gap("no sidecar is injected, so nothing takes the connections to %s", f.Name)
		}
	}
}

// shortenTimeouts spares everybody the wait for hooks that never answer.
func (m *model) shortenTimeouts(hooks ...*snapshot.Hook) {
	for _, hook := range hooks {
		if hook.Admission != nil && hook.TimeoutSeconds > 1 {
			hook.TimeoutSeconds = 1
			m.gap("hooks that never answer time out after 1s")
		}
	}
}

// noteAbsentControllers names what would act on a repair in the real cluster, and is
// not here to do so.
func (m *model) noteAbsentControllers() {
	for _, s := range m.standIns {
		if !slices.ContainsFunc(s.hooks, m.suspected) {
			continue
		}
		if s.Owner != nil {
			m.gap("%s and its operator are not here, so nothing undoes a change to %s", s.Owner, s)
		}
		if s.Rights != nil && s.Rights.Secrets && s.Rights.Registrations {
			m.gap("%s may keep its own certificate, which its stand-in cannot", s)
		}
		if m.snap.Platform.CertManager || m.snap.Platform.OpenShift {
			m.gap("neither cert-manager nor OpenShift's service CA runs here, so fix issues certificates itself")
		}
		names := lists.Map(s.spec().Containers, func(c snapshot.Container) string { return c.Name })
		if others := slices.DeleteFunc(names, func(name string) bool { return name == s.container.Name }); len(others) > 0 {
			m.gap("%s lacks its other containers: %s", s, strings.Join(others, ", "))
		}
	}
}
