package replay

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tenterhook/tenterhook/core/bundle"
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/prose"
)

// These keep a replay within what one small node runs.
const (
	// maxHealthy is how many healthy backends are rebuilt beside the broken ones.
	maxHealthy  = 12
	maxPods     = 80
	maxReplicas = 5
	maxObjects  = 1000
	maxCerts    = 2000
)

// model is what to build. It still has the captured certificates: each staging
// mints its own from them.
type model struct {
	name string
	// snap is a copy, edited so that every hook leads to a Service with workloads.
	snap *snapshot.Snapshot
	// findings are those of the capture, before any edit.
	findings []diagnose.Finding
	// sandbox is the replay's own namespace, for requests and outside servers.
	sandbox string

	secrets  map[objectName]*secret
	standIns []*standIn
	// formerHosts maps the host of each URL to the Service name that replaces it.
	formerHosts map[string]string
	// cutOff lists the namespaces that the API server could not reach.
	cutOff []string
	// subjects has at least one hook to make a request of for each finding, and is
	// never empty.
	subjects []*subject
	cure     cure
	gaps     []string
}

type objectName struct{ namespace, name string }

func newModel(name string, captured *snapshot.Snapshot, oneCure bool) (*model, error) {
	snap, err := bundle.Copy(captured)
	if err != nil {
		return nil, fmt.Errorf("cannot replay it: %w", err)
	}
	if len(backend.All(snap)) == 0 {
		return nil, errors.New("the bundle has no hook to replay")
	}
	m := &model{
		name: name, snap: snap, findings: diagnose.Run(snap, plan.Answers{}).Findings, sandbox: "replay-" + name,
		secrets: map[objectName]*secret{}, formerHosts: map[string]string{},
	}
	if oneCure {
		m.keepOneCure()
	}
	m.dropCrowd()
	if err := m.checkSize(); err != nil {
		return nil, err
	}
	m.bringInside()
	m.modelSecrets()
	if err := m.modelStandIns(); err != nil {
		return nil, err
	}
	m.modelNetwork()
	m.chooseSubjects()
	m.chooseCure()
	m.noteProviders()
	return m, nil
}

// gap records, once, a way in which the replay is not what was captured.
func (m *model) gap(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(m.gaps, text) {
		m.gaps = append(m.gaps, text)
	}
}

func (m *model) namespaces() []*snapshot.Namespace {
	var all []*snapshot.Namespace
	for _, name := range slices.Sorted(maps.Keys(m.snap.Namespaces)) {
		all = append(all, m.snap.Namespaces[name])
	}
	return all
}

// brokenBy matches the hooks that a finding breaks.
func brokenBy(finding diagnose.Finding) func(*snapshot.Hook) bool {
	return func(h *snapshot.Hook) bool { return slices.Contains(finding.Hooks, h.HookRef) }
}

func (m *model) hooksOf(finding diagnose.Finding) []*snapshot.Hook {
	return lists.Filter(m.snap.Hooks, brokenBy(finding))
}

// findingOf returns the first finding about any of the hooks, or an empty one.
func (m *model) findingOf(hooks ...*snapshot.Hook) diagnose.Finding {
	for _, finding := range m.findings {
		if slices.ContainsFunc(hooks, brokenBy(finding)) {
			return finding
		}
	}
	return diagnose.Finding{}
}

// forget leaves a backend out, with the pods and workloads that no other has.
func (m *model) forget(b *backend.Backend) {
	m.snap.Hooks = lists.Filter(m.snap.Hooks, func(h *snapshot.Hook) bool { return !slices.Contains(b.Hooks, h) })
	if b.Service == nil {
		return
	}
	n := b.Namespace
	stays := func(labels map[string]string) bool {
		return !backend.Selects(b.Service, labels) || len(m.hooksAt(n, labels)) > 0
	}
	n.Pods = lists.Filter(n.Pods, func(p *snapshot.Pod) bool { return stays(p.Labels) })
	n.Workloads = lists.Filter(n.Workloads, func(w *snapshot.Workload) bool { return stays(w.PodLabels) })
}

// hooksAt lists the hooks whose Service selects pods with these labels.
func (m *model) hooksAt(n *snapshot.Namespace, labels map[string]string) []*snapshot.Hook {
	var hooks []*snapshot.Hook
	for _, service := range n.Services {
		if backend.Selects(service, labels) {
			hooks = append(hooks, backend.HooksCalling(m.snap, service)...)
		}
	}
	return hooks
}

// dropCrowd leaves out the healthy backends of a large cluster, but for those
// that share a namespace with a broken one.
func (m *model) dropCrowd() {
	backends := backend.All(m.snap)
	troubled := map[string]bool{}
	for _, b := range backends {
		troubled[b.Namespace.Name] = troubled[b.Namespace.Name] || m.findingOf(b.Hooks...).Cause != ""
	}
	healthy := lists.Filter(backends, func(b *backend.Backend) bool { return !troubled[b.Namespace.Name] })
	if len(healthy) <= maxHealthy || len(m.findings) == 0 {
		return
	}
	for _, b := range healthy {
		m.forget(b)
	}
	m.gap("%s of other namespaces are left out", prose.Count(len(healthy), "healthy backend"))
}

func (m *model) checkSize() error {
	objects, pods := len(m.snap.Hooks), 0
	for _, n := range m.snap.Namespaces {
		objects += 1 + len(n.Services) + len(n.Secrets) + len(n.Policies) + len(n.Workloads)
		pods += len(n.Pods)
	}
	if objects > maxObjects || pods > maxObjects {
		return tooLarge(maxObjects, "objects")
	}
	if len(backend.AllCertificates(m.snap)) > maxCerts {
		return tooLarge(maxCerts, "certificates")
	}
	return nil
}

func tooLarge(limit int, what string) error {
	return fmt.Errorf("a replay takes up to %d %s, and the bundle has more; ask for a capture with --hook", limit, what)
}

// modelNetwork drops the API server's packets where they were seen to get lost.
func (m *model) modelNetwork() {
	for _, finding := range m.findings {
		hooks := m.hooksOf(finding)
		switch finding.Cause {
		case diagnose.NetworkPolicy, diagnose.UnreachableFromAPIServer:
			if namespace := hooks[0].Service.Namespace; !slices.Contains(m.cutOff, namespace) {
				m.cutOff = append(m.cutOff, namespace)
				m.gap("the network is not in the bundle: the replay itself drops the API server's packets to namespace %s", namespace)
			}
			m.hurry(hooks)
		case diagnose.MeshSidecar:
			m.gap("no sidecar is injected, so nothing takes the connections to %s", finding.Backend)
		}
	}
}

// hurry spares everybody the wait for hooks that never answer.
func (m *model) hurry(hooks []*snapshot.Hook) {
	for _, hook := range hooks {
		if hook.Admission != nil && hook.TimeoutSeconds > 1 {
			hook.TimeoutSeconds = 1
			m.gap("hooks that never answer time out after 1s")
		}
	}
}

// noteProviders names what would act on a repair in the real cluster, and is not
// here to do so.
func (m *model) noteProviders() {
	for _, s := range m.standIns {
		if m.findingOf(s.hooks...).Cause == "" {
			continue
		}
		if owner := s.Owner; owner != nil {
			m.gap("%s %s and its operator are not here, so nothing undoes a change to %s", owner.Kind, owner.Name, s)
		}
		if s.Rights != nil && s.Rights.Secrets && s.Rights.Registrations {
			m.gap("%s may keep its own certificate, which its stand-in cannot", s)
		}
		if m.snap.Platform.CertManager || m.snap.Platform.OpenShift {
			m.gap("neither cert-manager nor OpenShift's service CA runs here, so fix issues certificates itself")
		}
		var others []string
		for _, container := range s.spec().Containers {
			if container.Name != s.container.Name {
				others = append(others, container.Name)
			}
		}
		if len(others) > 0 {
			m.gap("%s lacks its other containers: %s", s, strings.Join(others, ", "))
		}
	}
}
