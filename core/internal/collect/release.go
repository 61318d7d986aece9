package collect

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
)

// AddTemplate adds an object of any kind that runs pods from a template.
func (s *Builder) AddTemplate(kind string, object metav1.Object, template *corev1.PodTemplateSpec, source *snapshot.Source) *snapshot.Workload {
	workload := newWorkload(kind, object, nil, template)
	workload.Source = source
	s.addWorkload(workload)
	return workload
}

// Secret returns a Secret of the manifests, which is absent unless it was added.
func (s *Builder) Secret(namespace, name string) (kept *snapshot.Secret) {
	s.within(namespace, func(n *snapshot.Namespace) {
		kept = lists.Insert(&n.Secrets, &snapshot.Secret{Meta: snapshot.Meta{Namespace: namespace, Name: name}, Absent: true})
	})
	return kept
}

var expectedKey = backend.DigestKey(backend.UnissuedFor(nil)[0].PublicKey)

// Expect fills a Secret as its owner will: with a certificate for some hosts, its key,
// and some other keys. It stands where the owner is written.
func (s *Builder) Expect(secret *snapshot.Secret, owner *snapshot.Owner, source *snapshot.Source, hosts []string, keys ...string) {
	entries := []snapshot.Entry{{Key: corev1.TLSCertKey, Certs: backend.UnissuedFor(hosts)}, {Key: corev1.TLSPrivateKeyKey, PublicKey: expectedKey}}
	for _, key := range append(lists.Map(secret.Entries, func(e snapshot.Entry) string { return e.Key }), keys...) {
		if !slices.Contains(keyPair, key) {
			entries = append(entries, snapshot.Entry{Key: key})
		}
	}
	secret.Absent, secret.Expected, secret.Owner, secret.Source, secret.Entries = false, true, owner, source, entries
}

// Complete declares that the Snapshot holds a whole release, so that a Service or Secret
// which is referred to and was not added is absent, and adds what the cluster will make
// of it. Call it after the last object, in place of [Builder.Finish].
func (s *Builder) Complete() {
	s.InFiles, s.Searched = true, true
	for _, hook := range s.Hooks {
		if ref := hook.Service; ref != nil {
			service := s.addService(&snapshot.Service{Meta: snapshot.Meta{Namespace: ref.Namespace, Name: ref.Name}, Absent: true})
			if *ref == snapshot.APIServer && service.Absent {
				service.Absent, service.Ports = false, []corev1.ServicePort{{Port: ref.Port, Protocol: corev1.ProtocolTCP}}
			}
		}
		if in, _, ok := strings.Cut(hook.Meta.Annotations[snapshot.InjectFromCertificate], "/"); ok {
			s.within(in, func(*snapshot.Namespace) {})
		}
	}
	for _, n := range s.Namespaces {
		n.Explored, n.CertificatesKnown = true, true
		for _, service := range n.Services {
			service.PodsKnown = len(service.Selector) > 0
			if name := backend.OpenShiftSecretOf(service); name != "" && s.Platform.OpenShift {
				s.Expect(s.Secret(n.Name, name), &snapshot.Owner{Kind: "Service", Name: service.Name}, service.Source, []string{backend.RefTo(service, 0).Host()})
			}
		}
		for _, w := range n.Workloads {
			for _, mount := range w.Template.Mounts {
				s.Secret(n.Name, mount.Secret)
			}
		}
	}
	s.Finish()
	for _, n := range s.Namespaces {
		for _, w := range lists.Filter(n.Workloads, func(w *snapshot.Workload) bool { return w.Kind != "Job" && w.Replicas != 0 }) {
			lists.Insert(&n.Pods, expectedPod(n, w))
		}
	}
}

var running = []snapshot.ContainerStatus{{Running: true}}

// expectedPod stands for the pods of a workload, under its name if no other kind has that.
func expectedPod(n *snapshot.Namespace, w *snapshot.Workload) *snapshot.Pod {
	pod := &snapshot.Pod{
		Meta:     snapshot.Meta{Namespace: w.Namespace, Name: w.Name, Labels: w.PodLabels, Source: w.Source},
		Workload: w.Key(), Spec: w.Template, NodeAddress: w.Template.HostNetwork, Ready: true, Statuses: running,
	}
	if lists.LookUp(n.Pods, pod.Name) != nil {
		pod.Name = pod.Workload
	}
	return pod
}
