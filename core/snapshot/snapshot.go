// Package snapshot holds what is known about a cluster's hooks at one moment:
// the registrations, the objects behind them, and what probes saw.
//
// Its types are an allow-list. A Snapshot has public certificates and derived
// facts, and no field that could take a private key, another Secret value, a
// custom resource's contents, or an argument or variable that is not a port.
package snapshot

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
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
	// Release is set for manifests, which are judged by what they will become.
	Release *Release `json:"-"`

	// gatewayAPI lists those of its resources that the cluster serves.
	gatewayAPI []schema.GroupVersionResource
	// mu guards the Snapshot while readers and probes fill it in.
	mu sync.Mutex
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
	InjectAPIServerCA     = "cert-manager.io/inject-apiserver-ca"
	OpenShiftInject       = "service.beta.openshift.io/inject-cabundle"
	OpenShiftInjectAlpha  = "service.alpha.openshift.io/inject-cabundle"
	OpenShiftSecret       = "service.beta.openshift.io/serving-cert-secret-name"
	OpenShiftSecretAlpha  = "service.alpha.openshift.io/serving-cert-secret-name"
	HelmRelease           = "meta.helm.sh/release-name"
	HelmNamespace         = "meta.helm.sh/release-namespace"
	ArgoTracking          = "argocd.argoproj.io/tracking-id"
)

var keptAnnotations = []string{
	InjectFromCertificate, InjectFromSecret, InjectAPIServerCA,
	OpenShiftInject, OpenShiftInjectAlpha, OpenShiftSecret, OpenShiftSecretAlpha,
	HelmRelease, HelmNamespace, ArgoTracking,
}

func metaOf(object metav1.Object, source *Source) Meta {
	meta := Meta{
		Namespace:       object.GetNamespace(),
		Name:            object.GetName(),
		UID:             object.GetUID(),
		ResourceVersion: object.GetResourceVersion(),
		Labels:          object.GetLabels(),
		Source:          source,
	}
	for _, key := range keptAnnotations {
		if value, ok := object.GetAnnotations()[key]; ok {
			if meta.Annotations == nil {
				meta.Annotations = map[string]string{}
			}
			meta.Annotations[key] = value
		}
	}
	return meta
}

// Release is the name of the Helm release or application that installed the
// object, if it says.
func (m Meta) Release() string {
	return cmp.Or(m.Annotations[HelmRelease], m.Labels["app.kubernetes.io/instance"], m.Labels["release"])
}

func (m Meta) name() string { return m.Name }

// Unchecked is something that could not be looked at.
type Unchecked struct {
	What   string `json:"what"`
	Reason string `json:"reason"`
	// Permission is the right that was missing, as in "get secrets in kube-system".
	Permission string `json:"permission,omitempty"`
	// Skipped marks a check that was left out on purpose.
	Skipped bool `json:"skipped,omitempty"`
}

// Failed describes a check that ended in err. The verb, resource and namespace
// are the right that it takes.
func Failed(what string, err error, verb, resource, namespace string) Unchecked {
	if !apierrors.IsForbidden(err) {
		return Unchecked{What: what, Reason: Clip(err.Error())}
	}
	scope := "cluster-wide"
	if namespace != "" {
		scope = "in " + namespace
	}
	return Unchecked{What: what, Reason: "forbidden", Permission: verb + " " + resource + " " + scope}
}

// Miss records, once, something that could not be looked at. It may be called
// from several goroutines.
func (s *Snapshot) Miss(u Unchecked) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i, found := slices.BinarySearchFunc(s.Unchecked, u, func(a, b Unchecked) int {
		return cmp.Or(cmp.Compare(a.What, b.What), cmp.Compare(a.Permission, b.Permission))
	})
	if !found {
		s.Unchecked = slices.Insert(s.Unchecked, i, u)
	}
}

// maxText bounds each piece of text that a cluster or a backend can put into a
// Snapshot.
const maxText = 2000

// Clip cuts text from a cluster to the length that a Snapshot keeps.
func Clip(text string) string {
	if len(text) <= maxText {
		return text
	}
	return strings.ToValidUTF8(text[:maxText], "") + "…"
}
