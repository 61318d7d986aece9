package collect

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenterhook/tenterhook/core/internal/api"
	"github.com/tenterhook/tenterhook/core/internal/pace"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/podspec"
)

// These bound what one broken backend can cost in a crowded cluster.
const (
	maxNeighbours = 8
	maxCandidates = 32
)

// ReadDetails adds what it takes to tell why the suspects fail and how to repair
// them: workloads, neighbours, events, logs, and who provides the certificate.
// The Service named by also, as NAMESPACE/NAME, is read too.
func (r *Reader) ReadDetails(ctx context.Context, suspects []backend.Suspect, also string) error {
	byNamespace := map[string][]backend.Suspect{}
	for _, suspect := range suspects {
		if suspect.Service != nil {
			byNamespace[suspect.Ref.Namespace] = append(byNamespace[suspect.Ref.Namespace], suspect)
		}
	}
	pace.Each(width, slices.Collect(maps.Keys(byNamespace)), func(name string) { r.readNamespace(ctx, name, byNamespace[name]) })

	var nodes []string
	for _, suspect := range suspects {
		for _, pod := range lists.Filter(suspect.Pods, func(p *snapshot.Pod) bool { return p.NodeAddress && p.Node != "" }) {
			nodes = append(nodes, pod.Node)
		}
	}
	nodes = lists.Distinct(nodes)
	pace.Each(width, lists.First(nodes, maxNeighbours), func(node string) { r.readNodePorts(ctx, node) })

	lost := lists.Filter(suspects, func(s backend.Suspect) bool {
		return s.Service != nil && (s.Service.Absent || s.Service.PodsKnown && len(s.Pods)+len(backend.WorkloadsBehind(s.Namespace, s.Service)) == 0)
	})
	if len(lost) > 0 {
		r.searchServices(ctx, lost)
		if namespace, name, ok := strings.Cut(also, "/"); ok {
			r.readService(ctx, snapshot.ServiceRef{Namespace: namespace, Name: name})
		}
	}
	if len(suspects) > 0 {
		suspects[0].Reindex()
	}
	return ctx.Err()
}

// readNodePorts notes the ports that a repair must not move a listener to. A repair
// that picks a taken one is rolled back, so it asks for no permission when it fails.
func (r *Reader) readNodePorts(ctx context.Context, node string) {
	query := api.Core("pods", metav1.NamespaceAll)
	query.Fields = "spec.nodeName=" + node
	_ = r.api.List(ctx, query, func(object metav1.Object) {
		if pod := podOf(object.(*corev1.Pod)); pod.NodeAddress && !pod.Leaving {
			r.snap.update(func() {
				r.snap.NodePorts = lists.Set(append(podspec.Ports(&pod.Spec), r.snap.NodePorts...))
			})
		}
	})
}

// searchServices looks through the cluster for the Services that hooks mean.
func (r *Reader) searchServices(ctx context.Context, lost []backend.Suspect) {
	services, err := r.listServices(ctx, metav1.NamespaceAll)
	if r.listed(api.Core("services", metav1.NamespaceAll), err) != nil {
		return
	}
	r.snap.Searched = true
	claimed := map[string]int{}
	for _, hook := range r.snap.Hooks {
		if hook.Service != nil {
			claimed[hook.Service.String()] = 1
		}
	}
	wanted := map[*snapshot.Service]bool{}
	for _, suspect := range lost {
		candidates := lists.Filter(services, suspect.Resembles)
		slices.SortStableFunc(candidates, func(a, b *snapshot.Service) int {
			return claimed[backend.RefTo(a, 0).String()] - claimed[backend.RefTo(b, 0).String()]
		})
		for _, service := range lists.First(candidates, maxCandidates) {
			wanted[service] = true
		}
	}
	pace.Each(width, slices.Collect(maps.Keys(wanted)), func(service *snapshot.Service) { r.readBehind(ctx, service) })
}

// listing is a namespace's objects before the unrelated ones are dropped.
type listing struct {
	services  []*snapshot.Service
	workloads []*snapshot.Workload
}

func (r *Reader) readNamespace(ctx context.Context, namespace string, suspects []backend.Suspect) {
	all := r.listNamespace(ctx, namespace, suspects)

	var own, related []*snapshot.Workload
	for _, suspect := range suspects {
		behind := suspect.WorkloadsAmong(all.workloads)
		own = append(own, behind...)
		related = append(related, lists.Filter(all.workloads, func(w *snapshot.Workload) bool { return sharesSecret(w, behind) })...)
		if suspect.Search {
			related = append(related, neighbours(suspect, behind, all.workloads)...)
		}
	}
	related = lists.Distinct(slices.Concat(own, related))
	for _, workload := range related {
		r.snap.addWorkload(workload)
		for _, service := range all.services {
			if backend.Selects(service, workload.PodLabels) {
				r.snap.addService(service)
			}
		}
	}
	pace.Each(width, related, func(w *snapshot.Workload) {
		pods, _ := r.readPods(ctx, namespace, metav1.FormatLabelSelector(w.Selector))
		mine := slices.Contains(own, w)
		r.readMounts(ctx, namespace, &w.Template, !mine)
		if mine {
			r.readHistory(ctx, w, pods)
		}
	})

	var pods []*snapshot.Pod
	for _, suspect := range suspects {
		pods = append(pods, suspect.Pods...)
	}
	pace.All(
		func() { r.readEventsAndLogs(ctx, lists.Distinct(pods)) },
		func() { r.reviewRights(ctx, related, suspects) },
	)
	// A backend that shares its Secret may have been given one of its own before.
	var shared bool
	r.snap.within(namespace, func(n *snapshot.Namespace) {
		shared = slices.ContainsFunc(relevantUses(n), func(use *snapshot.Use) bool {
			return use.Secret != "" && !slices.ContainsFunc(own, func(w *snapshot.Workload) bool { return w.String() == use.By })
		})
	})
	if searching := lists.Filter(suspects, func(s backend.Suspect) bool { return (s.Search || shared) && !s.Service.Absent }); len(searching) > 0 {
		r.searchSecrets(ctx, namespace, searching, related)
	}
}

func (r *Reader) listNamespace(ctx context.Context, namespace string, suspects []backend.Suspect) (all listing) {
	add := func(object metav1.Object) { r.snap.Add(object, nil) }
	explored := true
	listWorkloads := func(resource schema.GroupVersionResource) {
		err := r.list(ctx, api.Query{Resource: resource, Namespace: namespace}, func(object metav1.Object) {
			workload := workloadOf(object)
			r.snap.addUses(usesOf(object))
			r.snap.update(func() { all.workloads = append(all.workloads, workload) })
		})
		r.snap.update(func() { explored = explored && err == nil })
	}
	var autoscalers map[string]string
	apps := appsv1.SchemeGroupVersion
	pace.All(
		func() {
			pace.Each(width, []schema.GroupVersionResource{
				apps.WithResource("deployments"), apps.WithResource("statefulsets"), apps.WithResource("daemonsets"),
				batchv1.SchemeGroupVersion.WithResource("jobs"),
			}, listWorkloads)
		},
		func() {
			var err error
			all.services, err = r.listServices(ctx, namespace)
			_ = r.listed(api.Core("services", namespace), err)
		},
		func() {
			if object, err := r.api.Get(ctx, api.Core("namespaces", ""), namespace); err == nil {
				add(object)
			} else if !apierrors.IsNotFound(err) {
				r.snap.NoteUnchecked(Failed("Namespace "+namespace, err, "get", "namespaces", ""))
			}
		},
		func() {
			_ = r.list(ctx, api.Query{Resource: networkingv1.SchemeGroupVersion.WithResource("networkpolicies"), Namespace: namespace}, add)
		},
		func() { r.readProviders(ctx, namespace, suspects) },
		func() { autoscalers = r.readNeighbours(ctx, namespace, suspects) },
	)
	for _, workload := range all.workloads {
		workload.Autoscaler = autoscalers[workload.Key()]
	}
	r.snap.within(namespace, func(n *snapshot.Namespace) { n.Explored = explored })
	slices.SortFunc(all.workloads, func(a, b *snapshot.Workload) int { return cmp.Compare(a.Key(), b.Key()) })
	return all
}

// sharesSecret reports whether a workload mounts or names a certificate Secret
// of the others, and so may provide it or depend on it.
func sharesSecret(workload *snapshot.Workload, others []*snapshot.Workload) bool {
	for _, other := range others {
		for _, mount := range other.Template.Mounts {
			if mount.Purpose > snapshot.Unrelated && (podspec.MountOf(&workload.Template, mount.Secret) != nil || slices.Contains(workload.Template.Words, mount.Secret)) {
				return true
			}
		}
	}
	return false
}

// neighbours picks the workloads likeliest to be the suspect's rightful one, or
// the one whose image it runs.
func neighbours(suspect backend.Suspect, behind, all []*snapshot.Workload) []*snapshot.Workload {
	score := map[*snapshot.Workload]int{}
	for _, workload := range all {
		score[workload] = suspect.Affinity(workload)
		for _, own := range behind {
			if slices.ContainsFunc(workload.Template.Containers, func(c snapshot.Container) bool { return podspec.Runs(&own.Template, c.Image) }) {
				score[workload] += backend.SameName
			}
		}
	}
	others := lists.Filter(all, func(w *snapshot.Workload) bool {
		return w.Kind != "Job" && !slices.Contains(behind, w) && (score[w] > 0 || len(all) <= maxNeighbours)
	})
	slices.SortStableFunc(others, func(a, b *snapshot.Workload) int { return score[b] - score[a] })
	return lists.First(others, maxNeighbours)
}
