package diagnose

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/tenterhook/tenterhook/core/internal/cause"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/prose"
)

// impact says what a finding's hooks stand in the way of.
func impact(f *cause.Finding) string {
	if f.Severity == Warning {
		return ""
	}
	var closed, open []*snapshot.Hook
	var converted, apis, parts []string
	for _, hook := range f.Hooks {
		switch {
		case hook.CRD != nil:
			converted = append(converted, hook.CRD.Kind)
		case hook.API != nil:
			apis = append(apis, hook.API.Group+"/"+hook.API.Version)
		case backend.FailsOpen(hook):
			open = append(open, hook)
		default:
			closed = append(closed, hook)
		}
	}
	if requests := requestsOf(closed); requests != "" {
		parts = append(parts, "blocks "+requests)
	}
	if requests := requestsOf(open); requests != "" {
		parts = append(parts, "silently skipped on "+requests)
	}
	if len(converted) > 0 {
		parts = append(parts, "blocks converting "+kinds(converted))
	}
	if len(apis) > 0 {
		parts = append(parts, "breaks discovery of "+prose.List(apis))
	}
	return strings.Join(parts, "; ")
}

// requestsOf writes "creating and updating pods".
func requestsOf(hooks []*snapshot.Hook) string {
	operations, resources := map[admissionv1.OperationType]bool{}, map[string]bool{}
	for _, hook := range hooks {
		for _, rule := range hook.Admission.Rules {
			for _, operation := range rule.Operations {
				operations[operation] = true
			}
			for _, resource := range rule.Resources {
				resource, _, _ = strings.Cut(resource, "/")
				resources[resource] = true
			}
		}
	}
	var verbs []string
	for i, operation := range []admissionv1.OperationType{admissionv1.Create, admissionv1.Update, admissionv1.Delete, admissionv1.Connect} {
		if operations[operation] {
			verbs = append(verbs, []string{"creating", "updating", "deleting", "connecting to"}[i])
		}
	}
	if operations[admissionv1.OperationAll] {
		verbs = []string{"writing"}
	}
	switch {
	case len(verbs) == 0 || len(resources) == 0:
		return ""
	case resources["*"]:
		return prose.List(verbs) + " whole API groups"
	}
	return prose.List(verbs) + " " + kinds(slices.Collect(maps.Keys(resources)))
}

func kinds(names []string) string {
	if names = lists.Set(names); len(names) > 2 {
		return fmt.Sprintf("%d kinds", len(names))
	}
	return prose.List(names)
}
