package replay

import (
	"cmp"
	"crypto/x509"
	"slices"
	"strings"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/fixtures/server"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/podspec"
)

const kubeletPort = 10250

// standIn is a workload, and how fixture servers are to play it.
type standIn struct {
	*snapshot.Workload
	namespace *snapshot.Namespace
	// pods has the ready ones first, and of those the ones that answered.
	pods []*snapshot.Pod
	// hooks are those whose Service selects it, and targets the ports they reach.
	hooks   []*snapshot.Hook
	targets map[*snapshot.Hook]int32

	// container is the one that serves the webhook.
	container *snapshot.Container
	// programs has the webhook's own first, then any other port that served TLS.
	programs                []*program
	healthPort, metricsPort int32
	onKubeletPort           bool

	state    state
	replicas int32
	// waves are the pods that loaded something else than their Secret now holds.
	waves []wave

	image string
	// ownSecret is what the right image would read, where it runs the wrong one.
	ownSecret *secret
	// upgraded says that an earlier revision ran the right image.
	upgraded bool
}

// program is one fixture server.
type program struct {
	port int32
	// source is nil for a program that needs no certificate.
	source *source
	// flags make it behave as the original did, and quirks misbehave so.
	flags, quirks []string
}

// wave is the pods that serve one chain, or that found no Secret.
type wave struct {
	chain    snapshot.Certificates
	replicas int32
}

// state is how far a stand-in's pods get.
type state int

const (
	serving state = iota
	// unprovided pods are held up by their Secret, as the originals were.
	unprovided
	// refused pods are not admitted by a hook.
	refused
	// rootless pods lack kube-root-ca.crt, which a hook does not admit.
	rootless
	// The pods of the remaining states are made to fail for no reason of their own.
	unschedulable
	unpullable
	crashing
	unready
)

func (s *standIn) spec() *snapshot.PodSpec {
	if len(s.pods) > 0 {
		return &s.pods[0].Spec
	}
	return &s.Template
}

// answer is the first handshake with a port of any pod, or nil.
func (s *standIn) answer(port int32) *snapshot.Handshake {
	for _, pod := range s.pods {
		if handshake := backend.HandshakeAt(pod, port, ""); handshake != nil {
			return handshake
		}
	}
	return nil
}

func (s *standIn) targeted(port int32) bool { return len(s.hooksOn(port)) > 0 }

func (s *standIn) hooksOn(port int32) []*snapshot.Hook {
	return lists.Filter(s.hooks, func(h *snapshot.Hook) bool { return s.targets[h] == port })
}

func (m *model) modelStandIns() error {
	pods := int32(0)
	for _, n := range m.namespaces() {
		for _, w := range n.Workloads {
			s := m.newStandIn(n, w)
			m.choosePorts(s)
			if err := m.chooseBehaviour(s); err != nil {
				return err
			}
			m.chooseState(s)
			if pods += max(s.replicas, 1); pods > maxPods {
				return tooLarge(maxPods, "pods")
			}
			m.standIns = append(m.standIns, s)
		}
	}
	for _, s := range m.standIns {
		if err := m.modelSwap(s); err != nil {
			return err
		}
	}
	return nil
}

func (m *model) newStandIn(n *snapshot.Namespace, w *snapshot.Workload) *standIn {
	s := &standIn{Workload: w, namespace: n, pods: backend.PodsOf(n, w), hooks: m.hooksAt(n, w.PodLabels), targets: map[*snapshot.Hook]int32{}, image: server.Image}
	rank := func(p *snapshot.Pod) int {
		switch {
		case !p.Ready:
			return 2
		case len(p.Handshakes) == 0:
			return 1
		}
		return 0
	}
	slices.SortStableFunc(s.pods, func(a, b *snapshot.Pod) int { return rank(a) - rank(b) })
	for _, hook := range s.hooks {
		service := n.Service(hook.Service.Name)
		if i := backend.PortIndex(service, hook.Service.Port); i >= 0 {
			s.targets[hook] = podspec.Target(s.spec(), service.Ports[i].TargetPort)
		}
	}
	return s
}

// forItself reports whether a certificate is for a Service that selects the stand-in.
func (m *model) forItself(s *standIn, cert *x509.Certificate) bool {
	return slices.ContainsFunc(s.namespace.Services, func(service *snapshot.Service) bool {
		return backend.Selects(service, s.PodLabels) && m.validFor(cert, backend.RefTo(service, 0).Host())
	})
}

func forLocalhost(chain snapshot.Certificates) bool {
	return len(chain) > 0 && chain[0].VerifyHostname("localhost") == nil &&
		!slices.ContainsFunc(chain[0].DNSNames, func(name string) bool { return strings.Contains(name, ".svc") })
}

// choosePorts tells the webhook's port from the others by what each served.
func (m *model) choosePorts(s *standIn) {
	s.onKubeletPort = len(s.pods) > 0 && s.pods[0].NodeAddress && m.findingOf(s.hooksOn(kubeletPort)...).Cause == diagnose.KubeletPortClash

	var ports []int32
	for _, hook := range s.hooks {
		ports = append(ports, s.targets[hook])
	}
	for _, service := range s.namespace.Services {
		for _, port := range service.Ports {
			if backend.Selects(service, s.PodLabels) {
				ports = append(ports, podspec.Target(s.spec(), port.TargetPort))
			}
		}
	}
	for _, pod := range s.pods {
		for _, handshake := range pod.Handshakes {
			ports = append(ports, handshake.Port)
		}
	}
	ports = lists.Filter(slices.Concat(ports, podspec.Ports(s.spec()), []int32{server.DefaultPort}), func(port int32) bool { return port > 0 })
	likeness := func(port int32) int {
		answer := s.answer(port)
		switch {
		case answer == nil || len(answer.Chain) == 0 || s.onKubeletPort && port == kubeletPort:
			return 0
		case m.forItself(s, answer.Chain[0]):
			return 3
		case !forLocalhost(answer.Chain):
			return 2
		case s.targeted(port):
			return 1
		}
		return 0
	}
	main := slices.MaxFunc(ports, func(a, b int32) int { return likeness(a) - likeness(b) })
	s.programs = []*program{{port: main}}

	for _, port := range ports {
		answer := s.answer(port)
		switch {
		case answer == nil, s.onKubeletPort && port == kubeletPort, slices.ContainsFunc(s.programs, func(p *program) bool { return p.port == port }):
		case answer.Outcome == snapshot.Plaintext:
			s.healthPort = cmp.Or(s.healthPort, port)
		case forLocalhost(answer.Chain):
			s.metricsPort = cmp.Or(s.metricsPort, port)
		case len(answer.Chain) > 0 && (s.targeted(port) || likeness(port) == 3) && len(s.programs) < maxPrograms:
			s.programs = append(s.programs, &program{port: port})
		}
	}
	// A node's other ports are not ours to take.
	for port := int32(spareHealthPort); s.healthPort == 0 && !s.onKubeletPort; port++ {
		if !slices.Contains(ports, port) {
			s.healthPort = port
		}
	}

	containers := s.Template.Containers
	s.container = &containers[max(0, slices.IndexFunc(containers, func(c snapshot.Container) bool { return slices.Contains(podspec.ContainerPorts(&c), main) }))]
}

const (
	maxPrograms     = 3
	spareHealthPort = 18081
)

// servingPods lists the ready pods, but for those that have no readiness probe and
// are only between two crashes.
func (m *model) servingPods(s *standIn) []*snapshot.Pod {
	return lists.Filter(s.pods, func(p *snapshot.Pod) bool {
		answer := backend.HandshakeAt(p, s.programs[0].port, "")
		return p.Ready && (answer == nil || answer.Outcome != snapshot.Closed || !backend.Flapping(p, m.snap.Taken))
	})
}

// chooseState finds out why the workload had no ready pod, if it had none.
func (m *model) chooseState(s *standIn) {
	main, ready := s.programs[0], m.servingPods(s)
	limit := int32(maxReplicas)
	if s.Kind == "DaemonSet" || s.onKubeletPort {
		limit = 1
	}
	if s.replicas = min(cmp.Or(int32(len(ready)), s.Replicas), limit); len(ready) > 0 {
		m.chooseWaves(s, ready, limit)
		return
	}

	hasNotice := func(id symptom.ID) bool {
		return slices.ContainsFunc(s.pods, func(p *snapshot.Pod) bool {
			return slices.ContainsFunc(p.Notices, func(n snapshot.Notice) bool { return n.Symptom == id })
		})
	}
	hasStatus := func(match func(snapshot.ContainerStatus) bool) bool {
		return len(s.pods) > 0 && slices.ContainsFunc(s.pods[0].Statuses, match)
	}
	cause := m.findingOf(s.hooks...).Cause
	deadlocked := cause == diagnose.SelfDeadlock
	switch {
	case s.replicas == 0:
	case deadlocked && hasNotice(symptom.RootCAMissing):
		s.state = rootless
	case deadlocked, s.Blocked != nil && s.Blocked.Hook != "" && s.Blocked.Symptom != symptom.Denied:
		s.state = refused
	case len(s.pods) == 0 && (cause == diagnose.CertSecretMissing || cause == diagnose.CertSecretInvalid):
		// The capture may have fallen between one pod and the next.
		s.state = unprovided
	case len(s.pods) == 0:
		s.state = unschedulable
		m.gap("what keeps %s from having a pod is not in the bundle, so its stand-in fits no node", s)
	case s.pods[0].Unschedulable != "":
		s.state = unschedulable
	case hasStatus(func(c snapshot.ContainerStatus) bool { return strings.Contains(c.Reason, "Image") }):
		s.state = unpullable
	case main.source != nil && main.source.chain() == nil:
		s.state = unprovided
	case hasStatus(func(c snapshot.ContainerStatus) bool { return c.ExitCode != nil }):
		s.state = crashing
		m.gap("why %s exits is not in the bundle, so its stand-in exits on a bad flag", s)
	default:
		s.state = unready
		m.gap("why %s is not ready is not in the bundle, so its stand-in just fails its probe, and is young", s)
	}
}

// chooseWaves groups the pods that no longer serve what their Secret holds.
func (m *model) chooseWaves(s *standIn, ready []*snapshot.Pod, limit int32) {
	main := s.programs[0]
	if main.source == nil || s.onKubeletPort && main.port == kubeletPort {
		return
	}
	same := func(a, b snapshot.Certificates) bool { return slices.EqualFunc(a, b, (*x509.Certificate).Equal) }
	current := int32(0)
	for _, pod := range ready {
		answer := backend.HandshakeAt(pod, main.port, "")
		fellBack := answer != nil && answer.Outcome == snapshot.Plaintext && slices.Contains(main.flags, httpWithoutCert)
		if answer == nil || len(answer.Chain) == 0 && !fellBack || same(answer.Chain, main.source.chain()) {
			current++
		} else if i := slices.IndexFunc(s.waves, func(w wave) bool { return same(w.chain, answer.Chain) }); i >= 0 {
			s.waves[i].replicas++
		} else {
			s.waves = append(s.waves, wave{answer.Chain, 1})
		}
	}
	if len(s.waves) == 0 {
		return
	}
	// Too many pods are thinned out so that each certificate is still served.
	s.waves = s.waves[:min(len(s.waves), int(limit))]
	s.replicas = 0
	for i := range s.waves {
		if int32(len(ready)) > limit {
			s.waves[i].replicas = 1
		}
		s.replicas += s.waves[i].replicas
	}
	if main.source.chain() != nil {
		s.replicas = min(s.replicas+current, limit)
	}
}
