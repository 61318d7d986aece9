package probe

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenterhook/tenterhook/core/internal/api"
	"github.com/tenterhook/tenterhook/core/snapshot"
)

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

func isFamiliar(request snapshot.Request) bool {
	return slices.ContainsFunc(Familiar(), func(r snapshot.Request) bool { return r.Group == request.Group && r.Resource == request.Resource })
}

// admissionRequests lists kinds that a hook is asked about, those of which a
// sample is valid first. Many hooks also name APIs that are not installed.
func admissionRequests(ctx context.Context, cluster *api.Client, hook *snapshot.Hook) []snapshot.Request {
	if hook.Admission == nil {
		return nil
	}
	asked := func(r snapshot.Request) bool {
		return hook.Admits(r, admissionv1.Create) || hook.Admits(r, admissionv1.Update)
	}
	requests := snapshot.Filter(Familiar(), asked)
	for _, rule := range hook.Admission.Rules {
		for _, group := range rule.APIGroups {
			if len(requests) >= maxAttempts || group == "*" {
				continue
			}
			for _, version := range cluster.Versions(ctx, group, rule.APIVersions) {
				resources, _ := cluster.Resources(ctx, schema.GroupVersion{Group: group, Version: version})
				for _, resource := range resources {
					request := snapshot.Request{Group: group, Version: version, Resource: resource.Name, Kind: resource.Kind}
					if resource.Namespaced {
						request.Namespace = metav1.NamespaceDefault
					}
					// Some kinds are requests rather than objects, and ignore dryRun.
					stored := slices.Contains(resource.Verbs, "list") && !strings.Contains(resource.Name, "/")
					known := slices.ContainsFunc(requests, func(r snapshot.Request) bool { return r.Group == group && r.Resource == resource.Name })
					if stored && !known && asked(request) {
						requests = append(requests, request)
					}
				}
			}
		}
	}
	for i := range requests {
		requests[i].Labels = LabelsFor(hook.Admission.ObjectSelector)
		if requests[i].Resource == "namespaces" {
			requests[i].Labels = LabelsFor(hook.Admission.ObjectSelector, hook.Admission.NamespaceSelector)
		}
	}
	return requests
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
				labels[requirement.Key] = probeName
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

// Sample writes the smallest object of a request's kind.
func Sample(request snapshot.Request, name string) []byte {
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
