package probe

import (
	"context"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenterhook/tenterhook/core/internal/api"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/sample"
)

// admissionRequests lists kinds that a hook is asked about in any of some
// operations, those of which a sample is valid first. Many hooks also
// name APIs that are not installed.
func admissionRequests(ctx context.Context, cluster *api.Client, hook *snapshot.Hook, operations ...admissionv1.OperationType) []snapshot.Request {
	if hook.Admission == nil {
		return nil
	}
	asked := func(r snapshot.Request) bool {
		return slices.ContainsFunc(operations, func(o admissionv1.OperationType) bool { return backend.Admits(hook, r, o) })
	}
	requests := lists.Filter(sample.Familiar(), asked)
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
		requests[i].Labels = sample.LabelsFor(hook.Admission.ObjectSelector)
		if requests[i].Resource == "namespaces" {
			requests[i].Labels = sample.LabelsFor(hook.Admission.ObjectSelector, hook.Admission.NamespaceSelector)
		}
	}
	return requests
}
