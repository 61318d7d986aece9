// Package sample makes up the harmless objects with which a hook is asked how it is.
package sample

import (
	"encoding/json"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenterhook/tenterhook/core/snapshot"
)

// Name names every object and user in what we send.
const Name = "tenterhook-probe"

// Familiar lists the kinds of which we can write a valid object, cheapest first.
func Familiar() []snapshot.Request {
	return []snapshot.Request{
		{Version: "v1", Resource: "configmaps", Kind: "ConfigMap", Namespace: metav1.NamespaceDefault},
		{Version: "v1", Resource: "serviceaccounts", Kind: "ServiceAccount", Namespace: metav1.NamespaceDefault},
		{Version: "v1", Resource: "secrets", Kind: "Secret", Namespace: metav1.NamespaceDefault},
		{Version: "v1", Resource: "pods", Kind: "Pod", Namespace: metav1.NamespaceDefault},
		{Version: "v1", Resource: "services", Kind: "Service", Namespace: metav1.NamespaceDefault},
		{Group: "apps", Version: "v1", Resource: "deployments", Kind: "Deployment", Namespace: metav1.NamespaceDefault},
	}
}

// IsFamiliar reports whether a request is for one of those kinds.
func IsFamiliar(request snapshot.Request) bool {
	return slices.ContainsFunc(Familiar(), func(r snapshot.Request) bool { return r.Group == request.Group && r.Resource == request.Resource })
}

// LabelsFor returns labels that the selectors select.
func LabelsFor(selectors ...*metav1.LabelSelector) map[string]string {
	labels := map[string]string{}
	for _, selector := range selectors {
		if selector == nil {
			continue
		}
		for _, requirement := range selector.MatchExpressions {
			switch requirement.Operator {
			case metav1.LabelSelectorOpIn:
				labels[requirement.Key] = requirement.Values[0]
			case metav1.LabelSelectorOpExists:
				labels[requirement.Key] = Name
			}
		}
		maps.Copy(labels, selector.MatchLabels)
	}
	return labels
}

// samplePod passes the restricted Pod Security Standard. It is never stored.
const samplePod = `{"automountServiceAccountToken":false,"containers":[{"name":"probe","image":"probe.invalid/never-pulled:0",` +
	`"securityContext":{"allowPrivilegeEscalation":false,"runAsNonRoot":true,"capabilities":{"drop":["ALL"]},"seccompProfile":{"type":"RuntimeDefault"}}}]}`

var sampleSpecs = map[schema.GroupResource]json.RawMessage{
	{Resource: "pods"}:     []byte(samplePod),
	{Resource: "services"}: []byte(`{"clusterIP":"None"}`),
	{Group: "apps", Resource: "deployments"}: []byte(`{"replicas":0,"selector":{"matchLabels":{"app":"probe"}},` +
		`"template":{"metadata":{"labels":{"app":"probe"}},"spec":` + samplePod + `}}`),
}

// Object writes the smallest object of a request's kind.
func Object(request snapshot.Request, name string) []byte {
	object, _ := json.Marshal(struct { // Plain data.
		metav1.TypeMeta
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     json.RawMessage   `json:"spec,omitempty"`
	}{
		metav1.TypeMeta{APIVersion: schema.GroupVersion{Group: request.Group, Version: request.Version}.String(), Kind: request.Kind},
		metav1.ObjectMeta{Name: name, Namespace: request.Namespace, Labels: request.Labels},
		sampleSpecs[schema.GroupResource{Group: request.Group, Resource: request.Resource}],
	})
	return object
}
