package replay

import (
	"cmp"
	"crypto/x509"
	"slices"
	"strings"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/fixtures/server"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/podspec"
)

// standIn is a workload, and how fixture servers are to play it.
type standIn struct {
	*snapshot.Workload
	// facts take it for all that is behind the first of the services that select it.
	facts    *backend.Facts
	services []*snapshot.Service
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
	// stale are the pods that loaded something else than their Secret now holds.
	stale []podGroup

	image string
	// ownSecret is what the right image would read, where it runs the wrong one.
	ownSecret *snapshot.Secret
	// upgraded says that an earlier revision ran the right image.
	upgraded bool
}

// program is one fixture server.
type program struct {
	port int32
	// secret is nil for a program that needs no certificate.
	secret *backend.ServingSecret
	// flags make it behave as the original did, and faultFlags misbehave so.
	flags, faultFlags []string
}

// podGroup is the pods that serve one chain, or that found no Secret.
type podGroup struct {
	chain    snapshot.Certificates
	replicas int32
}

// state is how far a stand-in's pods get.
type state int

const (
	serving state = iota
	// noCertificate pods are held up by their Secret, as the originals were.
	noCertificate
	// refused pods are not admitted by a hook.
	refused
	// noRootCA pods lack kube-root-ca.crt, which a hook does not admit.
	noRootCA
	unschedulable
	unpullable
	crashing
	unready
)

// forced reports whether the pods are made to fail for no reason of their own.
func (s state) forced() bool { return s >= unschedulable }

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

// kubeletHas reports whether what was seen on a port is the kubelet's doing, as it will be again.
func (s *standIn) kubeletHas(port int32) bool { return s.onKubeletPort && port == backend.KubeletPort }

// hooksOn lists the hooks whose calls the stand-in gets on a port.
func (s *standIn) hooksOn(port int32) []*snapshot.Hook {
	return lists.Filter(s.hooks, func(h *snapshot.Hook) bool { return s.targets[h] == port && !s.kubeletHas(port) })
}

func (m *model) addStandIns() error {
	for _, n := range m.namespaces() {
		for _, w := range n.Workloads {
			if len(m.standIns) == maxPods {
				return tooLarge(maxPods, "pods")
			}
			s := m.newStandIn(n, w)
			s.choosePorts()
			if err := m.chooseCertificates(s); err != nil {
				return err
			}
			m.standIns = append(m.standIns, s)
		}
	}
	for _, f := range m.backends {
		if err := m.swapImage(f); err != nil {
			return err
		}
	}
	pods := int32(0)
	for _, s := range m.standIns {
		for _, p := range s.programs {
			m.chooseAnswers(p, s.hooksOn(p.port))
			p.flags = append(p.flags, m.pathFlags(s, s.hooksOn(p.port))...)
		}
		m.chooseState(s)
		if pods += max(s.replicas, 1); pods > maxPods {
			return tooLarge(maxPods, "pods")
		}
	}
	return nil
}

func (m *model) newStandIn(n *snapshot.Namespace, w *snapshot.Workload) *standIn {
	s := &standIn{Workload: w, pods: backend.PodsOf(n, w), hooks: hooksAt(m.snap, n, w.PodLabels), targets: map[*snapshot.Hook]int32{}, image: server.Image}
	s.services = lists.Filter(n.Services, func(service *snapshot.Service) bool { return backend.Selects(service, w.PodLabels) })
	switch {
	case len(s.hooks) > 0:
		s.facts = backend.OfWorkload(m.snap, w, *s.hooks[0].Service)
		s.facts.Host = backend.HostOf(s.hooks[0])
	case len(s.services) > 0:
		s.facts = backend.OfWorkload(m.snap, w, backend.RefTo(s.services[0], 0))
	default:
		s.facts = backend.OfWorkload(m.snap, w, snapshot.ServiceRef{Namespace: n.Name, Name: w.Name})
	}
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
		if f := m.factsOf(hook); f != nil && f.BehindKubelet() != nil && f.BehindKubelet().Workload == w.Key() {
			s.onKubeletPort = true
		}
	}
	return s
}

// isOwn reports whether a certificate is for a name that leads to the stand-in.
func (s *standIn) isOwn(cert *x509.Certificate) bool {
	return s.facts.ForHost(cert) ||
		slices.ContainsFunc(s.services, func(service *snapshot.Service) bool {
			return cert.VerifyHostname(backend.RefTo(service, 0).Host()) == nil
		})
}

func forLocalhost(chain snapshot.Certificates) bool {
	return len(chain) > 0 && chain[0].VerifyHostname("localhost") == nil &&
		!slices.ContainsFunc(chain[0].DNSNames, func(name string) bool { return strings.Contains(name, ".svc") })
}

// choosePorts tells the webhook's port from the others by what each served.
func (s *standIn) choosePorts() {
	var ports []int32
	for _, hook := range s.hooks {
		ports = append(ports, s.targets[hook])
	}
	for _, service := range s.services {
		for _, port := range service.Ports {
			ports = append(ports, podspec.Target(s.spec(), port.TargetPort))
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
		case answer == nil || len(answer.Chain) == 0 || s.kubeletHas(port):
			return 0
		case s.isOwn(answer.Chain[0]):
			return 3
		case !forLocalhost(answer.Chain):
			return 2
		case len(s.hooksOn(port)) > 0:
			return 1
		}
		return 0
	}
	main := slices.MaxFunc(ports, func(a, b int32) int { return likeness(a) - likeness(b) })
	s.programs = []*program{{port: main}}

	for _, port := range ports {
		answer := s.answer(port)
		switch {
		case answer == nil, s.kubeletHas(port), slices.ContainsFunc(s.programs, func(p *program) bool { return p.port == port }):
		case answer.Outcome == snapshot.Plaintext:
			s.healthPort = cmp.Or(s.healthPort, port)
		case forLocalhost(answer.Chain):
			s.metricsPort = cmp.Or(s.metricsPort, port)
		case len(answer.Chain) > 0 && (len(s.hooksOn(port)) > 0 || likeness(port) == 3) && len(s.programs) < maxPrograms:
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
		s.groupStalePods(ready, limit)
		return
	}

	hasStatus := func(match func(snapshot.ContainerStatus) bool) bool {
		return len(s.pods) > 0 && slices.ContainsFunc(s.pods[0].Statuses, match)
	}
	waiting, _ := s.facts.Event(symptom.RootCAMissing)
	noChain := main.secret != nil && main.secret.Chain == nil
	switch {
	case s.replicas == 0:
	case waiting != nil && !backend.Running(waiting) && s.facts.MayBlock(backend.RootCAWrite, s.Workload):
		s.state = noRootCA
	case s.facts.RefusingHook(s.Workload) != nil:
		s.state = refused
	case len(s.pods) == 0 && noChain:
		// The capture may have fallen between one pod and the next.
		s.state = noCertificate
	case len(s.pods) == 0:
		s.state = unschedulable
		m.gap("what keeps %s from having a pod is not in the bundle, so its stand-in fits no node", s)
	case s.pods[0].Unschedulable != "":
		s.state = unschedulable
	case hasStatus(func(c snapshot.ContainerStatus) bool { return strings.Contains(c.Reason, "Image") }):
		s.state = unpullable
	case noChain:
		s.state = noCertificate
	case hasStatus(func(c snapshot.ContainerStatus) bool { return c.ExitCode != nil }):
		s.state = crashing
		m.gap("why %s exits is not in the bundle, so its stand-in exits on a bad flag", s)
	default:
		s.state = unready
		m.gap("why %s is not ready is not in the bundle, so its stand-in just fails its probe, and is young", s)
	}
}

// groupStalePods groups the pods that no longer serve what their Secret holds.
func (s *standIn) groupStalePods(ready []*snapshot.Pod, limit int32) {
	main := s.programs[0]
	if main.secret == nil || s.kubeletHas(main.port) {
		return
	}
	same := func(a, b snapshot.Certificates) bool { return slices.EqualFunc(a, b, (*x509.Certificate).Equal) }
	current := int32(0)
	for _, pod := range ready {
		answer := backend.HandshakeAt(pod, main.port, "")
		fellBack := answer != nil && answer.Outcome == snapshot.Plaintext && slices.Contains(main.flags, httpWithoutCert)
		if answer == nil || len(answer.Chain) == 0 && !fellBack || same(answer.Chain, main.secret.Chain) {
			current++
		} else if i := slices.IndexFunc(s.stale, func(g podGroup) bool { return same(g.chain, answer.Chain) }); i >= 0 {
			s.stale[i].replicas++
		} else {
			s.stale = append(s.stale, podGroup{answer.Chain, 1})
		}
	}
	if len(s.stale) == 0 {
		return
	}
	// Too many pods are thinned out so that each certificate is still served.
	s.stale = s.stale[:min(len(s.stale), int(limit))]
	s.replicas = 0
	for i := range s.stale {
		if int32(len(ready)) > limit {
			s.stale[i].replicas = 1
		}
		s.replicas += s.stale[i].replicas
	}
	if main.secret.Chain != nil {
		s.replicas = min(s.replicas+current, limit)
	}
}
