package snapshot

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Release is what manifests tell of who will do what, once they are installed.
// Its maps are keyed by NAMESPACE/NAME.
type Release struct {
	// Workloads lists those of every namespace.
	Workloads []*Workload
	// Grants holds what each service account may do.
	Grants map[string][]Grant
	// Promised holds the Secrets whose values come from outside the manifests:
	// those that a custom resource stands for, and encrypted ones.
	Promised map[string]bool
	// SelfSigned holds the cert-manager Certificates that are their own CA.
	SelfSigned map[string]bool
	// Hosts holds the names of Services that each Job is given as its hosts.
	Hosts map[string][]string

	index index
}

// Grant is the rules of one bound role.
type Grant struct {
	// Namespace is empty for a ClusterRoleBinding.
	Namespace string
	Rules     []rbacv1.PolicyRule
}

// Access asks whether any of the verbs is allowed on an object.
type Access struct {
	Verbs []string
	schema.GroupResource
	Namespace, Name string
}

// Leave is how a workload is allowed something.
type Leave int

// The kinds of leave, from the one that says least of the workload's purpose.
const (
	// Forbidden means that no role in the manifests allows it.
	Forbidden Leave = iota
	// ByWildcard means that a rule for every resource allows it.
	ByWildcard
	// ByResource means that a rule for its resource, or its own API group, does.
	ByResource
	// ByName means that a rule names the very object.
	ByName
)

// Allows finds the most specific rule that gives a workload an access.
func (r *Release) Allows(w *Workload, access Access) Leave {
	leave := Forbidden
	for _, grant := range r.GrantsOf(w) {
		if grant.Namespace != "" && grant.Namespace != access.Namespace {
			continue
		}
		for _, rule := range grant.Rules {
			switch {
			case !covers(rule.Resources, access.Resource) || !covers(rule.APIGroups, access.Group),
				!slices.ContainsFunc(access.Verbs, func(verb string) bool { return covers(rule.Verbs, verb) }):
			case slices.Contains(rule.ResourceNames, access.Name):
				return ByName
			case len(rule.ResourceNames) > 0:
			case slices.Contains(rule.Resources, access.Resource), access.Group != "" && slices.Contains(rule.APIGroups, access.Group):
				leave = ByResource
			default:
				leave = max(leave, ByWildcard)
			}
		}
	}
	return leave
}

// GrantsOf lists the roles that are bound to a workload's service account.
func (r *Release) GrantsOf(w *Workload) []Grant {
	return r.Grants[w.Namespace+"/"+w.Template.ServiceAccount]
}

// AddRunner adds an object of any kind that runs pods from a template. The
// Secrets are those that its settings name, whether or not they exist.
func (s *Snapshot) AddRunner(kind string, object metav1.Object, replicas int32, template *corev1.PodTemplateSpec, secrets []string, source *Source) {
	workload := newWorkload(kind, object, source, nil, template)
	workload.Replicas, workload.Template.Mentions = replicas, secrets
	s.addWorkload(workload)
}

// Complete declares that the Snapshot holds a whole release, so that a Service
// or Secret which is referred to and was not added is absent. Call it after the
// last object, in place of [Snapshot.Settle].
func (s *Snapshot) Complete(release *Release) {
	s.Release, s.Searched = release, true
	for _, hook := range s.Hooks {
		if ref := hook.Service; ref != nil {
			s.addService(&Service{Meta: Meta{Namespace: ref.Namespace, Name: ref.Name}, Absent: true})
		}
		if in, _, ok := strings.Cut(hook.Meta.Annotations[InjectFromCertificate], "/"); ok {
			s.within(in, func(*Namespace) {})
		}
	}
	for _, namespace := range s.Namespaces {
		namespace.Explored, namespace.IssuancesKnown = true, true
		for _, service := range namespace.Services {
			service.PodsKnown = true
		}
		for _, workload := range namespace.Workloads {
			release.Workloads = append(release.Workloads, workload)
			for _, mount := range workload.Template.Mounts {
				s.addSecret(&Secret{Meta: Meta{Namespace: namespace.Name, Name: mount.Secret}, Absent: true})
			}
		}
	}
	slices.SortStableFunc(release.Workloads, func(a, b *Workload) int { return strings.Compare(a.Namespace, b.Namespace) })
	s.Settle()
	release.index = indexOf(s.Namespaces, release.Workloads)
}
