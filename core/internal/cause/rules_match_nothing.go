package cause

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/ptr"

	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/prose"
)

var rulesMatchNothing = &Cause{
	ID: "rules-match-nothing", Family: Routing,
	Title:       "A rule names a resource that does not exist",
	Explanation: "The rule has a kind, a singular or a wrong plural where the resource belongs, an API group such as core that cannot exist, or a scope that the resource does not have. The API server accepts that and never calls the hook for it, so nothing fails and nothing is enforced. An API group that is not installed is no fault. This is a warning.",
	Tell:        "kubectl api-resources --api-group=GROUP lists resources, and not the one in the rule.",
	Repair:      "Write the resource as kubectl api-resources does, in lower case and in the plural.",
	check: func(in *input) *Finding {
		f := &Finding{}
		for _, hook := range lists.Filter(in.Hooks, func(h *snapshot.Hook) bool { return h.Admission != nil }) {
			for _, rule := range hook.Admission.Rules {
				for _, mistake := range in.mistakesIn(rule.Rule) {
					f.because("%s names %s", hook.Name, mistake)
					f.Hooks = lists.Distinct(append(f.Hooks, hook))
				}
			}
		}
		if f.Hooks == nil {
			return nil
		}
		f.Summary = "A rule of " + prose.HookNames(f.Hooks) + " names a resource that does not exist, so it matches no request."
		// A later release of the API may bring the resource.
		return f.given(backend.Likely).
			repairedBy(remedy.ByHand("in the rules of %s, write each API group, resource and scope as kubectl api-resources does", prose.Registrations(f.Hooks)))
	},
}

// clusterScoped has all the resources without a namespace, of the API groups that it knows.
var clusterScoped = map[string][]string{"": {"componentstatuses", "namespaces", "nodes", "persistentvolumes"}, "apps": {}, "batch": {}}

// mistakesIn says what a rule names in vain.
func (in *input) mistakesIn(rule admissionv1.Rule) (mistakes []string) {
	// A rule may list "core" beside "" to be safe.
	if !slices.Contains(rule.APIGroups, "") {
		for _, group := range lists.Filter(rule.APIGroups, in.impossibleGroup) {
			mistakes = append(mistakes, fmt.Sprintf(`API group %q, which does not exist: a group has no version, and the core group is ""`, group))
		}
	}
	scope := ptr.Deref(rule.Scope, admissionv1.AllScopes)
	for _, resource := range rule.Resources {
		resource, _, _ = strings.Cut(resource, "/")
		outOfScope := scope != admissionv1.AllScopes && resource != "*" && !slices.ContainsFunc(rule.APIGroups, func(group string) bool {
			global, known := clusterScoped[group]
			return !known || slices.Contains(global, resource) == (scope == admissionv1.ClusterScope)
		})
		if has := in.insteadOf(rule.APIGroups, resource); len(has) > 0 {
			mistakes = append(mistakes, fmt.Sprintf("%s, and API group %q has %s", resource, rule.APIGroups[0], prose.List(has)))
		} else if outOfScope {
			mistakes = append(mistakes, fmt.Sprintf("%s with scope %s, which they do not have", resource, scope))
		}
	}
	return mistakes
}

// impossibleGroup reports whether no CRD could bring an API group that is not there: theirs
// are domain names.
func (in *input) impossibleGroup(group string) bool {
	return strings.Contains(group, "/") || !strings.ContainsAny(group, ".*") && builtInPlurals()[group] == nil &&
		!slices.ContainsFunc(in.Snapshot.Hooks, func(h *snapshot.Hook) bool { return h.API != nil && h.API.Group == group })
}

// insteadOf lists what the first of a rule's API groups has, if all of them are known to
// lack a resource.
func (in *input) insteadOf(groups []string, resource string) (has []string) {
	for _, group := range slices.Backward(groups) {
		has = in.Snapshot.Resources[group]
		// Kubernetes' own groups change with its releases, so only a kind is sure to be wrong.
		if plurals, builtIn := builtInPlurals()[group]; builtIn {
			if has = nil; plurals[strings.ToLower(resource)] != "" {
				has = []string{plurals[strings.ToLower(resource)]}
			}
		}
		if _, found := slices.BinarySearch(has, resource); found || has == nil || resource == "*" {
			return nil
		}
	}
	return has
}

// builtInPlurals gives, by API group, the resource for each kind and resource in lower case.
var builtInPlurals = sync.OnceValue(func() map[string]map[string]string {
	groups := map[string]map[string]string{}
	for kind := range scheme.Scheme.AllKnownTypes() {
		if groups[kind.Group] == nil {
			groups[kind.Group] = map[string]string{}
		}
		if scheme.Scheme.Recognizes(kind.GroupVersion().WithKind(kind.Kind + "List")) {
			plural, singular := meta.UnsafeGuessKindToResource(kind)
			groups[kind.Group][singular.Resource], groups[kind.Group][plural.Resource] = plural.Resource, plural.Resource
		}
	}
	return groups
})
