package replay

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/fixtures/server"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
)

// standInLabel tells apart the pods of the workloads that the replay had to make up.
const standInLabel = "tenterhook.local/stand-in"

// replaceOutsideServers edits the Snapshot until every hook names a Service, and all
// that answers is the pod of a workload. A URL stays only to say which name was verified.
func (m *model) replaceOutsideServers() {
	if m.snap.Namespaces == nil {
		m.snap.Namespaces = map[string]*snapshot.Namespace{}
	}
	m.namespace(m.sandbox)
	outside := map[string]*snapshot.ServiceRef{}
	for _, hook := range m.snap.Hooks {
		if hook.URL == "" {
			continue
		}
		if hook.Service == nil {
			if outside[hook.URL] == nil {
				port, _ := strconv.ParseUint(backend.URLOf(hook).Port(), 10, 16)
				outside[hook.URL] = &snapshot.ServiceRef{Namespace: m.sandbox, Name: fmt.Sprintf("outside-%d", len(outside)+1), Port: cmp.Or(int32(port), 443)}
			}
			hook.Service = outside[hook.URL]
		}
		m.gap("Service %s takes the place of %s", hook.Service, hook.URL)

		// The public CAs cannot sign a stand-in's certificate.
		if direct := hook.Probes.Direct; direct != nil && len(direct.Chain) > 0 && backend.EmptyBundle(hook.CABundle) && !backend.CallFailed(hook.Probes.Call) && direct.Public {
			hook.CABundle.Certs = direct.Chain[len(direct.Chain)-1:]
		}
	}
	for _, hook := range m.snap.Hooks {
		m.addMissingPod(hook)
	}
	for _, n := range m.snap.Namespaces {
		addMissingWorkloads(n)
	}
}

func (m *model) namespace(name string) *snapshot.Namespace {
	m.snap.Namespaces[name] = m.snap.Namespace(name)
	return m.snap.Namespaces[name]
}

// addMissingPod makes up a pod for a hook whose server is not among the pods
// in the bundle: it is outside the cluster, or they could not be read.
func (m *model) addMissingPod(hook *snapshot.Hook) {
	ref := *hook.Service
	n := m.namespace(ref.Namespace)
	service := lists.Insert(&n.Services, &snapshot.Service{Meta: snapshot.Meta{Namespace: ref.Namespace, Name: ref.Name}})
	if len(service.Ports) == 0 && !service.Absent {
		service.Ports = []corev1.ServicePort{{Protocol: corev1.ProtocolTCP, Port: ref.Port, TargetPort: intstr.FromInt32(server.DefaultPort)}}
	}
	if service.Absent || service.PodsKnown && len(service.Selector) > 0 || service.Endpoints != nil && *service.Endpoints == 0 ||
		len(backend.PodsBehind(n, service)) > 0 {
		return
	}
	if ref.Namespace != m.sandbox {
		m.gap("the server behind Service %s is not in the bundle, so a pod stands in for it", ref)
	}
	if len(service.Selector) == 0 {
		service.Selector = map[string]string{standInLabel: service.Name}
	}
	container := snapshot.Container{Name: "webhook"}
	port := int32(server.DefaultPort)
	if i := backend.PortIndex(service, ref.Port); i >= 0 {
		target := service.Ports[i].TargetPort
		port = cmp.Or(target.IntVal, port)
		container.Ports = []corev1.ContainerPort{{Name: target.StrVal, ContainerPort: port, Protocol: corev1.ProtocolTCP}}
	}
	pod := &snapshot.Pod{
		Meta:  snapshot.Meta{Namespace: n.Name, Name: service.Name, Labels: service.Selector},
		Spec:  snapshot.PodSpec{Containers: []snapshot.Container{container}},
		Ready: true,
	}
	if behind := backend.WorkloadsBehind(n, service); len(behind) > 0 {
		pod.Workload, pod.Labels, pod.Spec = behind[0].Kind+"/"+behind[0].Name, behind[0].PodLabels, behind[0].Template
	}
	if direct := hook.Probes.Direct; direct != nil {
		pod.Handshakes = []snapshot.Handshake{*direct}
		pod.Handshakes[0].Port = port
	}
	n.Pods = append(n.Pods, pod)
}

// addMissingWorkloads gives a workload to each pod whose own was not read, as those of
// healthy backends are not, or that has none that can be rebuilt.
func addMissingWorkloads(n *snapshot.Namespace) {
	n.Workloads = lists.Filter(n.Workloads, func(w *snapshot.Workload) bool { return w.Kind != "Job" })
	for _, pod := range n.Pods {
		kind, name, _ := strings.Cut(pod.Workload, "/")
		wanted := slices.ContainsFunc(n.Services, func(s *snapshot.Service) bool { return backend.Selects(s, pod.Labels) })
		if pod.Leaving || !wanted || backend.WorkloadOf(n, pod) != nil {
			continue
		}
		if kind != "StatefulSet" && kind != "DaemonSet" {
			kind = "Deployment"
		}
		name = cmp.Or(name, pod.Name)
		pod.Workload = kind + "/" + name
		labels := map[string]string{standInLabel: dnsLabel(name)}
		maps.Copy(labels, pod.Labels)
		lists.Insert(&n.Workloads, &snapshot.Workload{
			Meta: snapshot.Meta{Namespace: n.Name, Name: name}, Kind: kind, Replicas: 1, PodLabels: labels, Template: pod.Spec,
		})
	}
}
