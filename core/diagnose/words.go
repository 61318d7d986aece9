package diagnose

import (
	"crypto/x509"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
)

// list writes "a, b and c", and counts the rest of a long list.
func list[T any](items []T) string {
	const most = 4
	var words []string
	for _, item := range items[:min(len(items), most)] {
		words = append(words, fmt.Sprint(item))
	}
	if len(items) > most {
		words = append(words, fmt.Sprintf("%d more", len(items)-most))
	}
	if last := len(words) - 1; last > 0 {
		return strings.Join(words[:last], ", ") + " and " + words[last]
	}
	return strings.Join(words, "")
}

func each[T, U any](items []T, f func(T) U) []U {
	mapped := make([]U, len(items))
	for i, item := range items {
		mapped[i] = f(item)
	}
	return mapped
}

func sortedSet(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }

// registrations names the objects that register the hooks.
func registrations(hooks []*snapshot.Hook) string {
	return list(sortedSet(each(hooks, func(h *snapshot.Hook) string { return h.Object })))
}

func validFor(cert *x509.Certificate) string {
	if names := snapshot.Names(cert); len(names) > 0 {
		return "valid for " + list(names)
	}
	return "valid for no name"
}

func selectorText(selector map[string]string) string { return labels.Set(selector).String() }

func date(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 UTC") }

// impact says what a finding's hooks stand in the way of.
func impact(f *Finding) string {
	if f.Severity == Warning {
		return ""
	}
	var closed, open []*snapshot.Hook
	var converted, apis, parts []string
	for _, hook := range f.hooks {
		switch {
		case hook.CRD != nil:
			converted = append(converted, hook.CRD.Kind)
		case hook.API != nil:
			apis = append(apis, hook.API.Group+"/"+hook.API.Version)
		case hook.FailOpen():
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
		parts = append(parts, "breaks discovery of "+list(apis))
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
		return list(verbs) + " whole API groups"
	}
	return list(verbs) + " " + kinds(slices.Collect(maps.Keys(resources)))
}

func kinds(names []string) string {
	if names = sortedSet(names); len(names) > 2 {
		return fmt.Sprintf("%d kinds", len(names))
	}
	return list(names)
}

// describe says what a handshake showed.
func describe(a backend.Answer) string {
	where := a.Who()
	if a.Pod != nil {
		where = fmt.Sprintf("port %d of %s", a.Port, where)
	}
	switch a.Outcome {
	case snapshot.OK:
		return where + " presents a certificate " + validFor(a.Chain[0])
	case snapshot.Closed:
		return where + " is closed"
	case snapshot.Plaintext:
		return where + " answers without TLS"
	case snapshot.Silent:
		return where + " accepts a connection and never completes the handshake"
	default:
		return where + " ends the handshake: " + a.Error
	}
}
