package collect

import (
	"context"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tenterhook/tenterhook/core/internal/api"
	"github.com/tenterhook/tenterhook/core/internal/pace"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
)

// readNeighbours adds what a repair in a namespace must not harm: who uses its Secrets
// and Services, its disruption budgets, and the installs that are under way. It returns
// each workload's autoscaler. No cause depends on these, so what cannot be listed holds
// back only a repair.
func (r *Reader) readNeighbours(ctx context.Context, namespace string, suspects []backend.Suspect) (autoscalers map[string]string) {
	autoscalers = map[string]string{}
	in := func(resource schema.GroupVersionResource) api.Query {
		return api.Query{Resource: resource, Namespace: namespace}
	}
	unread := func(query api.Query, err error) { r.noteUnread(namespace, query, err) }
	pace.All(func() {
		pace.Each(width, []api.Query{
			api.Core("pods", namespace),
			in(batchv1.SchemeGroupVersion.WithResource("cronjobs")),
			in(networkingv1.SchemeGroupVersion.WithResource("ingresses")),
			in(policyv1.SchemeGroupVersion.WithResource("poddisruptionbudgets")),
			in(autoscalingv1.SchemeGroupVersion.WithResource("horizontalpodautoscalers")),
		}, func(query api.Query) {
			unread(query, r.api.List(ctx, query, func(object metav1.Object) {
				switch o := object.(type) {
				case *autoscalingv1.HorizontalPodAutoscaler:
					autoscalers[o.Spec.ScaleTargetRef.Kind+"/"+o.Spec.ScaleTargetRef.Name] = o.Name
				case *corev1.Pod:
					r.snap.addUses(usesOf(o))
				default:
					r.snap.Add(o, nil)
				}
			}))
		})
	}, func() {
		pace.Each(width, r.snap.gatewayAPI, func(resource schema.GroupVersionResource) {
			query := api.Query{Resource: resource, Custom: true, Once: true}
			uses, err := r.gateways.Get(resource, func() (uses []*snapshot.Use, err error) {
				err = r.api.List(ctx, query, func(object metav1.Object) { uses = append(uses, usesOf(object)...) })
				return uses, err
			})
			r.snap.addUses(lists.Filter(uses, func(use *snapshot.Use) bool { return use.Namespace == namespace }))
			unread(query, err)
		})
	}, func() {
		var releases []string
		for _, suspect := range suspects {
			releases = append(releases, backend.HelmRelease(suspect.Service.Meta))
			for _, hook := range suspect.Hooks {
				releases = append(releases, backend.HelmRelease(hook.Meta))
			}
		}
		pace.Each(width, lists.Distinct(releases), func(release string) { unread(api.Core("secrets", ""), r.readInstall(ctx, release)) })
	})
	return autoscalers
}

func (r *Reader) noteUnread(namespace string, query api.Query, err error) {
	if err != nil {
		r.snap.within(namespace, func(n *snapshot.Namespace) { n.Unread = lists.Set(append(n.Unread, query.Resource.Resource)) })
	}
}

// ReadRemoteUses adds, to a finished Snapshot, who names the Secrets of some namespaces
// from another, as an ingress controller does its default certificate. It looks through
// the whole cluster, so it is for when a Secret is about to be written.
func (r *Reader) ReadRemoteUses(ctx context.Context, namespaces []string) {
	apps := appsv1.SchemeGroupVersion
	pace.Each(width, []schema.GroupVersionResource{
		apps.WithResource("deployments"), apps.WithResource("statefulsets"), apps.WithResource("daemonsets"),
		networkingv1.SchemeGroupVersion.WithResource("ingresses"),
	}, func(resource schema.GroupVersionResource) {
		query := api.Query{Resource: resource}
		err := r.api.List(ctx, query, func(object metav1.Object) {
			r.snap.addUses(lists.Filter(usesOf(object), func(use *snapshot.Use) bool {
				return use.Namespace != object.GetNamespace() && slices.Contains(namespaces, use.Namespace)
			}))
		})
		for _, namespace := range namespaces {
			r.noteUnread(namespace, query, err)
		}
	})
	for _, namespace := range namespaces {
		r.snap.within(namespace, func(n *snapshot.Namespace) { n.Uses = relevantUses(n) })
	}
}

// readInstall notes a Helm release whose latest revision has not ended. Helm's
// records say so in their labels, so their contents are not read.
func (r *Reader) readInstall(ctx context.Context, release string) error {
	namespace, name, _ := strings.Cut(release, "/")
	if namespace == "" || len(validation.IsValidLabelValue(name)) > 0 {
		return nil
	}
	query := api.Core("secrets", namespace)
	query.Metadata, query.Labels = true, "owner=helm,name="+name
	latest, status := -1, ""
	err := r.api.List(ctx, query, func(record metav1.Object) {
		if revision, _ := strconv.Atoi(record.GetLabels()["version"]); revision > latest {
			latest, status = revision, record.GetLabels()["status"]
		}
	})
	if strings.HasPrefix(status, "pending-") || status == "uninstalling" {
		r.snap.update(func() { r.snap.Installs = labels.Merge(r.snap.Installs, labels.Set{release: status}) })
	}
	return err
}
