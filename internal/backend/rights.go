package backend

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenterhook/tenterhook/core/snapshot"
)

// Access asks whether any of the verbs is allowed on an object.
type Access struct {
	Verbs []string
	schema.GroupResource
	Namespace, Name string
}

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

// Allows finds the most specific rule that gives a workload an access.
func (r *Release) Allows(w *snapshot.Workload, access Access) Permission {
	permission := Forbidden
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
				permission = ByResource
			default:
				permission = max(permission, ByWildcard)
			}
		}
	}
	return permission
}

// GrantsOf lists the roles that are bound to a workload's service account.
func (r *Release) GrantsOf(w *snapshot.Workload) []snapshot.Grant {
	return r.Grants[w.Namespace+"/"+w.Template.ServiceAccount]
}

func covers(values []string, value string) bool {
	return slices.Contains(values, value) || slices.Contains(values, "*")
}
