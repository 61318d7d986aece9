package cause

import (
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/prose"
)

var rulesMatchNothing = &Cause{
	ID: "rules-match-nothing", Family: Routing,
	Title:       "A rule names a resource that does not exist",
	Explanation: "The rule has a kind, a singular or a wrong plural where the resource belongs. The API server accepts that and never calls the hook for it, so nothing fails and nothing is enforced. An API group that is not installed is no fault. This is a warning.",
	Tell:        "kubectl api-resources --api-group=GROUP lists resources, and not the one in the rule.",
	Repair:      "Write the resource as kubectl api-resources does, in lower case and in the plural.",
	check: func(in *input) *Finding {
		f := &Finding{}
		for _, hook := range lists.Filter(in.Hooks, func(h *snapshot.Hook) bool { return h.Admission != nil }) {
			for _, rule := range hook.Admission.Rules {
				for _, resource := range rule.Resources {
					if has := in.insteadOf(rule.APIGroups, resource); len(has) > 0 {
						f.because("%s names %s, and API group %q has %s", hook.Name, resource, rule.APIGroups[0], prose.List(has))
						f.Hooks = lists.Distinct(append(f.Hooks, hook))
					}
				}
			}
		}
		if f.Hooks == nil {
			return nil
		}
		f.Summary = "A rule of " + prose.HookNames(f.Hooks) + " names a resource that does not exist, so it matches no request."
		// A later release of the API may bring the resource.
		return f.given(backend.Likely).
			repairedBy(remedy.ByHand("in the rules of %s, write each resource as kubectl api-resources does", prose.Registrations(f.Hooks)))
	},
}

// insteadOf lists what the first of a rule's API groups has, if all of them are known to
// lack a resource.
func (in *input) insteadOf(groups []string, resource string) (has []string) {
	resource, _, _ = strings.Cut(resource, "/")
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
