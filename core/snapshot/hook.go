package snapshot

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
