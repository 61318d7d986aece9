package snapshot

import (
	"net/url"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
)

// HookKind is the kind of object that registers a hook.
type HookKind string

// The kinds of registration.
const (
	Validating HookKind = "ValidatingWebhookConfiguration"
	Mutating   HookKind = "MutatingWebhookConfiguration"
	Conversion HookKind = "CustomResourceDefinition"
	Aggregated HookKind = "APIService"
)

// HookKinds lists them all.
var HookKinds = []HookKind{Validating, Mutating, Conversion, Aggregated}

var registrations = map[HookKind]schema.GroupResource{
	Validating: {Group: "admissionregistration.k8s.io", Resource: "validatingwebhookconfigurations"},
	Mutating:   {Group: "admissionregistration.k8s.io", Resource: "mutatingwebhookconfigurations"},
	Conversion: {Group: "apiextensions.k8s.io", Resource: "customresourcedefinitions"},
	Aggregated: {Group: "apiregistration.k8s.io", Resource: "apiservices"},
}

// Resource is that of the objects that register this kind of hook.
func (k HookKind) Resource() schema.GroupResource { return registrations[k] }

// HookRef names one hook.
type HookRef struct {
	Kind HookKind `json:"kind"`
	// Object is the name of the configuration, CRD or APIService.
	Object string `json:"object"`
	// Name is the webhook's own name, and the same as Object for the other kinds.
	Name string `json:"name"`
}

// Hook is anything that the API server calls out to.
type Hook struct {
	HookRef
	// Meta is that of the registering object.
	Meta  Meta   `json:"metadata"`
	Owner *Owner `json:"owner,omitempty"`
	Managers
	// Bystander marks a hook that was not asked about. It is kept because a new
	// certificate for its backend has to reach its caBundle too.
	Bystander bool `json:"bystander,omitempty"`

	// Service is the hook's target. A hook with a URL has one too when the URL
	// turns out to lead to a Service of this cluster.
	Service *ServiceRef `json:"service,omitempty"`
	// URL is the scheme, host and port of a hook that is registered by URL.
	URL      string `json:"url,omitempty"`
	Path     string `json:"path,omitempty"`
	CABundle Bundle `json:"caBundle,omitzero"`
	// Injector is the field manager that keeps the caBundle, when that is not
	// the one that wrote the rest of the hook.
	Injector       string   `json:"injector,omitempty"`
	TimeoutSeconds int32    `json:"timeoutSeconds"`
	ReviewVersions []string `json:"reviewVersions,omitempty"`

	// Exactly one of these is set, by Kind.
	Admission *Admission `json:"admission,omitempty"`
	CRD       *CRD       `json:"crd,omitempty"`
	API       *API       `json:"api,omitempty"`

	Probes HookProbes `json:"probes,omitzero"`
	// Invalid lists the reasons for which a hook of the manifests would be refused.
	Invalid []string `json:"-"`
}

// ServiceRef names a port of a Service.
type ServiceRef struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Port      int32  `json:"port"`
}

// APIServer is the Service that every cluster has. The API server trusts itself there.
var APIServer = ServiceRef{Namespace: metav1.NamespaceDefault, Name: "kubernetes", Port: 443}

// Host is the name for which the API server verifies the Service's certificate.
func (r ServiceRef) Host() string { return r.Name + "." + r.Namespace + ".svc" }

func (r ServiceRef) String() string { return r.Namespace + "/" + r.Name }

// Admission is what only an admission webhook has.
type Admission struct {
	FailOpen          bool                             `json:"failOpen,omitempty"`
	SideEffects       bool                             `json:"sideEffects,omitempty"`
	Rules             []admissionv1.RuleWithOperations `json:"rules,omitempty"`
	NamespaceSelector *metav1.LabelSelector            `json:"namespaceSelector,omitempty"`
	ObjectSelector    *metav1.LabelSelector            `json:"objectSelector,omitempty"`
	// MatchConditions are the names of the hook's match conditions.
	MatchConditions []string `json:"matchConditions,omitempty"`
	// Expressions are theirs, in order, for the probes. A finished Snapshot has none.
	Expressions []string `json:"-"`
	// Peers counts the other webhooks of the same configuration.
	Peers int `json:"peers,omitempty"`
}

// CRD is what only a conversion webhook has.
type CRD struct {
	Group          string       `json:"group"`
	Kind           string       `json:"kind"`
	Plural         string       `json:"plural"`
	Namespaced     bool         `json:"namespaced,omitempty"`
	Versions       []CRDVersion `json:"versions"`
	StoredVersions []string     `json:"storedVersions,omitempty"`
}

// Storage is the version in which new objects are stored.
func (c *CRD) Storage() string {
	for _, version := range c.Versions {
		if version.Storage {
			return version.Name
		}
	}
	return ""
}

// CRDVersion is one version of a CRD.
type CRDVersion struct {
	Name    string `json:"name"`
	Served  bool   `json:"served,omitempty"`
	Storage bool   `json:"storage,omitempty"`
	// Schema is a digest, equal for schemas that differ in descriptions alone.
	Schema string `json:"schema"`
}

// API is what only an APIService has.
type API struct {
	Group      string `json:"group"`
	Version    string `json:"version"`
	SkipVerify bool   `json:"skipVerify,omitempty"`
	// Unavailable is the aggregator's reason for not serving the API.
	Unavailable string `json:"unavailable,omitempty"`
}

// Host is the name for which the API server verifies the hook's certificate.
func (h *Hook) Host() string {
	if h.URL == "" && h.Service != nil {
		return h.Service.Host()
	}
	return h.Address().Hostname()
}

// Address is the hook's URL, which is empty for a hook that has none.
func (h *Hook) Address() *url.URL {
	address, err := url.Parse(h.URL)
	if err != nil {
		return &url.URL{}
	}
	return address
}

// Timeout is how long the API server waits for the hook.
func (h *Hook) Timeout() time.Duration { return time.Duration(h.TimeoutSeconds) * time.Second }

// FailOpen reports whether the API server carries on when the hook fails.
func (h *Hook) FailOpen() bool { return h.Admission != nil && h.Admission.FailOpen }

// Verified reports whether the API server checks the hook's certificate.
func (h *Hook) Verified() bool { return h.API == nil || !h.API.SkipVerify }

// Admits reports whether the hook's rules cover an operation on a request's
// resource. Selectors and match conditions are not considered.
func (h *Hook) Admits(request Request, operation admissionv1.OperationType) bool {
	return h.Admission != nil && slices.ContainsFunc(h.Admission.Rules, func(rule admissionv1.RuleWithOperations) bool {
		scope := ptr.Deref(rule.Scope, admissionv1.AllScopes)
		return covers(rule.Operations, operation) && covers(rule.APIGroups, request.Group) && covers(rule.APIVersions, request.Version) &&
			slices.ContainsFunc(rule.Resources, request.within) &&
			(scope == admissionv1.AllScopes || (scope == admissionv1.NamespacedScope) == (request.Namespace != ""))
	})
}

// within reports whether a rule's resource, such as "pods/*", covers the request's.
func (r Request) within(pattern string) bool {
	resource, subresource, _ := strings.Cut(r.Resource, "/")
	wantResource, wantSubresource, _ := strings.Cut(pattern, "/")
	return covers([]string{wantResource}, resource) && covers([]string{wantSubresource}, subresource)
}

func covers[T ~string](values []T, value T) bool {
	return slices.Contains(values, value) || slices.Contains(values, "*")
}
