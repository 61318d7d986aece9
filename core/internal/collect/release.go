package collect

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenterhook/tenterhook/core/snapshot"
)

// AddRunner adds an object of any kind that runs pods from a template. The
// Secrets are those that its settings name, whether or not they exist.
func (s *Builder) AddRunner(kind string, object metav1.Object, replicas int32, template *corev1.PodTemplateSpec, secrets []string, source *snapshot.Source) {
	workload := newWorkload(kind, object, source, nil, template)
	workload.Replicas, workload.Template.Mentions = replicas, secrets
	s.addWorkload(workload)
}

// Complete declares that the Snapshot holds a whole release, so that a Service
// or Secret which is referred to and was not added is absent. Call it after the
// last object, in place of [Builder.Settle].
func (s *Builder) Complete(release *snapshot.Release) {
	s.Release, s.Searched = release, true
	for _, hook := range s.Hooks {
		if ref := hook.Service; ref != nil {
			s.addService(&snapshot.Service{Meta: snapshot.Meta{Namespace: ref.Namespace, Name: ref.Name}, Absent: true})
		}
		if in, _, ok := strings.Cut(hook.Meta.Annotations[snapshot.InjectFromCertificate], "/"); ok {
			s.within(in, func(*snapshot.Namespace) {})
		}
	}
	for _, namespace := range s.Namespaces {
		namespace.Explored, namespace.CertificatesKnown = true, true
		for _, service := range namespace.Services {
			service.PodsKnown = true
		}
		for _, workload := range namespace.Workloads {
			release.Workloads = append(release.Workloads, workload)
			for _, mount := range workload.Template.Mounts {
				s.addSecret(&snapshot.Secret{Meta: snapshot.Meta{Namespace: namespace.Name, Name: mount.Secret}, Absent: true})
			}
		}
	}
	slices.SortStableFunc(release.Workloads, func(a, b *snapshot.Workload) int { return strings.Compare(a.Namespace, b.Namespace) })
	s.Settle()
}
