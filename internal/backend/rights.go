package backend

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/component-helpers/auth/rbac/validation"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/lists"
)

// The verbs and resources that tell what a program is for.
var (
	Reading  = []string{"get", "list", "watch"}
	Creating = []string{"create"}
	Changing = []string{"update", "patch"}

	Pods        = corev1.Resource("pods")
	Secrets     = corev1.Resource("secrets")
	Services    = corev1.Resource("services")
	Deployments = schema.GroupResource{Group: "apps", Resource: "deployments"}
)

// Permission is how a workload is allowed something.
type Permission int

// The kinds of permission, from the one that says least of the workload's purpose.
const (
	// Forbidden means that no role in the manifests allows it.
	Forbidden Permission = iota
	// ByWildcard means that a rule for every resource allows it.
	ByWildcard
	// ByResource means that a rule for its resource, or its own API group, does.
	ByResource
	// ByName means that a rule names the very object.
	ByName
)

// allows finds the most specific rule that grants any of the verbs on an object, or on
// some object if the name is empty.
func allows(grants []snapshot.Grant, verbs []string, resource schema.GroupResource, namespace, name string) Permission {
	permission := Forbidden
	want := []rbacv1.PolicyRule{{Verbs: verbs, APIGroups: []string{resource.Group}, Resources: []string{resource.Resource}}}
	for _, grant := range grants {
		if grant.Namespace != "" && grant.Namespace != namespace {
			continue
		}
		for i, rule := range grant.Rules {
			if want[0].ResourceNames = lists.First(rule.ResourceNames, 1); name != "" {
				want[0].ResourceNames = []string{name}
			}
			switch _, refused := validation.Covers(grant.Rules[i:i+1], want); {
			case len(refused) == len(verbs):
			case len(rule.ResourceNames) > 0:
				return ByName
			case slices.Contains(rule.Resources, resource.Resource), resource.Group != "" && slices.Contains(rule.APIGroups, resource.Group):
				permission = ByResource
			default:
				permission = max(permission, ByWildcard)
			}
		}
	}
	return permission
}

// RightsOf says whether grants let a program write any Secret of its namespace, and any
// registration.
func RightsOf(grants []snapshot.Grant, namespace string) *snapshot.Rights {
	writing := slices.Concat(Creating, Changing)
	return &snapshot.Rights{
		Secrets: allows(grants, writing, Secrets, namespace, "") > Forbidden,
		Registrations: slices.ContainsFunc(snapshot.HookKinds, func(kind snapshot.HookKind) bool {
			return allows(grants, writing, ResourceOf(kind), "", "") > Forbidden
		}),
	}
}

// May is a workload's permission, by the manifests, to act in the backend's namespace.
func (f *Facts) May(w *snapshot.Workload, verbs []string, resource schema.GroupResource, name string) Permission {
	return allows(w.Grants, verbs, resource, f.Namespace.Name, name)
}
