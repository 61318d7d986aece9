// Package snapshot holds what is known about a cluster's hooks at one moment:
// the registrations, the objects behind them, and what probes saw.
//
// It is data only, and its types are an allow-list. A Snapshot has public certificates
// and derived facts, and no field that could take a private key, another Secret value,
// a custom resource's contents, or an argument or variable that is not a port.
package snapshot

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Snapshot is all that a diagnosis may know.
type Snapshot struct {
	// Taken is the time at which certificates and events are judged.
	Taken time.Time `json:"taken"`
	// Version is the API server's, as in "v1.34.3".
	Version    string                `json:"version,omitempty"`
	Platform   Platform              `json:"platform,omitzero"`
	Hooks      []*Hook               `json:"hooks"`
	Namespaces map[string]*Namespace `json:"namespaces,omitempty"`
	// Searched says that every namespace was searched for the Services that
	// hooks refer to in vain.
	Searched  bool        `json:"searched,omitempty"`
	Unchecked []Unchecked `json:"unchecked,omitempty"`
	// NodePorts are taken by pods on the nodes whose address a broken backend shares.
	NodePorts []int32 `json:"nodePorts,omitempty"`
	// Installs gives the status of each Helm release, by NAMESPACE/NAME, that is in the
	// middle of an operation.
	Installs map[string]string `json:"installs,omitempty"`
	// NotFound lists the objects that were asked for by name and do not exist.
	NotFound []string `json:"notFound,omitempty"`
	// Resources lists, for each API group that CRDs define and a hook's rules name, all
	// of its resources in order.
	Resources map[string][]string `json:"resources,omitempty"`
	// InFiles marks manifests, which are judged by what they will become: they have the
	// pods and the certificates that controllers will make of them.
	InFiles bool `json:"-"`
	// Partial marks manifests that install more than they hold, so that what they lack
	// may yet come.
	Partial bool `json:"-"`
}

// Platform lists the certificate providers that a cluster has.
type Platform struct {
	CertManager bool `json:"certManager,omitempty"`
	OpenShift   bool `json:"openShift,omitempty"`
}

// Meta is the part of an object's metadata that is kept.
type Meta struct {
	Namespace       string            `json:"namespace,omitempty"`
	Name            string            `json:"name"`
	UID             types.UID         `json:"uid,omitempty"`
	ResourceVersion string            `json:"resourceVersion,omitempty"`
	Labels          map[string]string `json:"labels,omitempty"`
	// Annotations holds only those that this package declares as constants.
	Annotations map[string]string `json:"annotations,omitempty"`
	// Source is set for an object that was read from a manifest.
	Source *Source `json:"source,omitempty"`
}

// Source is a place in a manifest.
type Source struct {
	File string `json:"file"`
	Line int    `json:"line"`
}

// The annotations that say who provides a certificate or owns an object.
const (
	InjectFromCertificate = "cert-manager.io/inject-ca-from"
	InjectFromSecret      = "cert-manager.io/inject-ca-from-secret"
	AllowInjection        = "cert-manager.io/allow-direct-injection"
	InjectAPIServerCA     = "cert-manager.io/inject-apiserver-ca"
	OpenShiftInject       = "service.beta.openshift.io/inject-cabundle"
	OpenShiftInjectAlpha  = "service.alpha.openshift.io/inject-cabundle"
	OpenShiftSecret       = "service.beta.openshift.io/serving-cert-secret-name"
	OpenShiftSecretAlpha  = "service.alpha.openshift.io/serving-cert-secret-name"
	HelmRelease           = "meta.helm.sh/release-name"
	HelmNamespace         = "meta.helm.sh/release-namespace"
	ArgoTracking          = "argocd.argoproj.io/tracking-id"
)

// Key is what the objects of one kind are sorted by.
func (m Meta) Key() string { return m.Name }

// Unchecked is something that could not be looked at.
type Unchecked struct {
	What   string `json:"what"`
	Reason string `json:"reason"`
	// Permission is the right that was missing, as in "get secrets in kube-system".
	Permission string `json:"permission,omitempty"`
	// Skipped marks a check that was left out on purpose.
	Skipped bool `json:"skipped,omitempty"`
}

// RootCA is the ConfigMap that every namespace gets and every pod mounts.
const RootCA = "kube-root-ca.crt"
