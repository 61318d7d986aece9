package backend

import (
	"net/url"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/tenterhook/tenterhook/core/snapshot"
)

var registrations = map[snapshot.HookKind]schema.GroupResource{
	snapshot.Validating: {Group: "admissionregistration.k8s.io", Resource: "validatingwebhookconfigurations"},
	snapshot.Mutating:   {Group: "admissionregistration.k8s.io", Resource: "mutatingwebhookconfigurations"},
	snapshot.Conversion: {Group: "apiextensions.k8s.io", Resource: "customresourcedefinitions"},
	snapshot.Aggregated: {Group: "apiregistration.k8s.io", Resource: "apiservices"},
}

// ResourceOf is the resource of the objects that register a kind of hook.
func ResourceOf(kind snapshot.HookKind) schema.GroupResource { return registrations[kind] }

// HostOf is the name for which the API server verifies a hook's certificate.
func HostOf(h *snapshot.Hook) string {
	if h.URL == "" && h.Service != nil {
		return h.Service.Host()
	}
	return URLOf(h).Hostname()
}

// URLOf is a hook's URL, which is empty for a hook that has none.
func URLOf(h *snapshot.Hook) *url.URL {
	address, err := url.Parse(h.URL)
	if err != nil {
		return &url.URL{}
	}
	return address
}

// TimeoutOf is how long the API server waits for a hook.
func TimeoutOf(h *snapshot.Hook) time.Duration { return time.Duration(h.TimeoutSeconds) * time.Second }

// FailsOpen reports whether the API server carries on when a hook fails.
func FailsOpen(h *snapshot.Hook) bool { return h.Admission != nil && h.Admission.FailOpen }

// VerifiesTLS reports whether the API server checks a hook's certificate.
func VerifiesTLS(h *snapshot.Hook) bool { return h.API == nil || !h.API.SkipVerify }

// EmptyBundle reports whether a caBundle has no bytes at all.
func EmptyBundle(b snapshot.Bundle) bool { return len(b.Certs) == 0 && !b.Stray }

// StorageVersion is the version in which new objects are stored.
func StorageVersion(crd *snapshot.CRD) string {
	for _, version := range crd.Versions {
		if version.Storage {
			return version.Name
		}
	}
	return ""
}

// Admits reports whether a hook's rules cover an operation on a request's
// resource. Selectors and match conditions are not considered.
func Admits(h *snapshot.Hook, request snapshot.Request, operation admissionv1.OperationType) bool {
	resource, subresource, _ := strings.Cut(request.Resource, "/")
	coversResource := func(pattern string) bool {
		wantResource, wantSubresource, _ := strings.Cut(pattern, "/")
		return covers([]string{wantResource}, resource) && covers([]string{wantSubresource}, subresource)
	}
	return h.Admission != nil && slices.ContainsFunc(h.Admission.Rules, func(rule admissionv1.RuleWithOperations) bool {
		scope := ptr.Deref(rule.Scope, admissionv1.AllScopes)
		return covers(rule.Operations, operation) && covers(rule.APIGroups, request.Group) && covers(rule.APIVersions, request.Version) &&
			slices.ContainsFunc(rule.Resources, coversResource) &&
			(scope == admissionv1.AllScopes || (scope == admissionv1.NamespacedScope) == (request.Namespace != ""))
	})
}

func covers[T ~string](values []T, value T) bool {
	return slices.Contains(values, value) || slices.Contains(values, "*")
}
