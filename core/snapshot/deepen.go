package snapshot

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
)

// These bound what one broken backend can cost in a crowded cluster.
const (
	maxNeighbours = 8
	maxCandidates = 32
)

// Deepen adds what it takes to tell why the suspects fail and how to repair
// them: workloads, neighbours, events, logs, and who provides the certificate.
// The Service named by also, as NAMESPACE/NAME, is read too.
func (r *Reader) Deepen(ctx context.Context, suspects []Suspect, also string) error {
	byNamespace := map[string][]Suspect{}
	for _, suspect := range suspects {
		if suspect.Service != nil {
			byNamespace[suspect.Ref.Namespace] = append(byNamespace[suspect.Ref.Namespace], suspect)
		}
	}
	pace.Each(width, slices.Collect(maps.Keys(byNamespace)), func(name string) { r.explore(ctx, name, byNamespace[name]) })

	var nodes []string
	for _, suspect := range suspects {
		for _, pod := range Filter(suspect.Pods, func(p *Pod) bool { return p.NodeAddress && p.Node != "" }) {
			nodes = append(nodes, pod.Node)
		}
	}
	nodes = distinct(nodes)
	pace.Each(width, nodes[:min(len(nodes), maxNeighbours)], func(node string) { r.readNodePorts(ctx, node) })

	lost := Filter(suspects, func(s Suspect) bool {
		return s.Service != nil && (s.Service.Absent || s.Service.PodsKnown && len(s.Pods)+len(s.Namespace.Behind(s.Service)) == 0)
	})
	if len(lost) > 0 {
		r.searchServices(ctx, lost)
		if namespace, name, ok := strings.Cut(also, "/"); ok {
			r.readService(ctx, ServiceRef{Namespace: namespace, Name: name})
		}
	}
	return ctx.Err()
}

// readNodePorts notes the ports that a repair must not move a listener to. A repair
// that picks a taken one is rolled back, so it asks for no permission when it fails.
func (r *Reader) readNodePorts(ctx context.Context, node string) {
	query := api.Core("pods", metav1.NamespaceAll)
	query.Fields = "spec.nodeName=" + node
	_ = r.api.List(ctx, query, func(object metav1.Object) {
		if pod := podOf(object.(*corev1.Pod), nil); pod.NodeAddress && !pod.Leaving {
			r.snap.update(func() {
				r.snap.NodePorts = slices.Compact(slices.Sorted(slices.Values(append(pod.Spec.Ports(), r.snap.NodePorts...))))
			})
		}
	})
}

// searchServices looks through the cluster for the Services that hooks mean.
func (r *Reader) searchServices(ctx context.Context, lost []Suspect) {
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
	wanted := map[*Service]bool{}
	for _, suspect := range lost {
		candidates := Filter(services, suspect.resembles)
		slices.SortStableFunc(candidates, func(a, b *Service) int { return claimed[a.Ref(0).String()] - claimed[b.Ref(0).String()] })
		for _, service := range candidates[:min(len(candidates), maxCandidates)] {
			wanted[service] = true
		}
	}
	pace.Each(width, slices.Collect(maps.Keys(wanted)), func(service *Service) { r.readBehind(ctx, service) })
}

// survey is a namespace's objects before the unrelated ones are dropped.
type survey struct {
	services  []*Service
	workloads []*Workload
}

func (r *Reader) explore(ctx context.Context, namespace string, suspects []Suspect) {
	all := r.survey(ctx, namespace, suspects)

	var own, related []*Workload
	for _, suspect := range suspects {
		behind := Filter(all.workloads, func(w *Workload) bool {
			return w.Kind != "Job" && suspect.Service.Selects(w.PodLabels) ||
				slices.ContainsFunc(suspect.Pods, func(p *Pod) bool { return p.Workload == w.name() })
		})
		own = append(own, behind...)
		related = append(related, Filter(all.workloads, func(w *Workload) bool { return sharesSecret(w, behind) })...)
		if suspect.Search {
			related = append(related, neighbours(suspect, behind, all.workloads)...)
		}
	}
	related = distinct(slices.Concat(own, related))
	for _, workload := range related {
		r.snap.addWorkload(workload)
		for _, service := range all.services {
			if service.Selects(workload.PodLabels) {
				r.snap.addService(service)
			}
		}
	}
	pace.Each(width, related, func(w *Workload) {
		pods, _ := r.readPods(ctx, namespace, metav1.FormatLabelSelector(w.Selector))
		mine := slices.Contains(own, w)
		r.readMounts(ctx, namespace, &w.Template, !mine)
		if mine {
			r.readHistory(ctx, w, pods)
		}
	})

	var pods []*Pod
	for _, suspect := range suspects {
		pods = append(pods, suspect.Pods...)
	}
	pace.All(
		func() { r.readNotices(ctx, distinct(pods)) },
		func() { r.reviewRights(ctx, related, suspects) },
	)
	// A backend that shares its Secret may have been given one of its own before.
	var shared bool
	r.snap.within(namespace, func(n *Namespace) {
		shared = slices.ContainsFunc(n.relevantUses(), func(use *Use) bool {
			return use.Secret != "" && !slices.ContainsFunc(own, func(w *Workload) bool { return w.String() == use.By })
		})
	})
	if searching := Filter(suspects, func(s Suspect) bool { return (s.Search || shared) && !s.Service.Absent }); len(searching) > 0 {
		r.searchSecrets(ctx, namespace, searching, related)
	}
}

func (r *Reader) survey(ctx context.Context, namespace string, suspects []Suspect) (all survey) {
	add := func(object metav1.Object) { r.snap.Add(object, nil) }
	explored := true
	listWorkloads := func(resource schema.GroupVersionResource) {
		err := r.list(ctx, api.Query{Resource: resource, Namespace: namespace}, func(object metav1.Object) {
			workload := workloadOf(object, nil)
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
				r.snap.Miss(Failed("Namespace "+namespace, err, "get", "namespaces", ""))
			}
		},
		func() {
			_ = r.list(ctx, api.Query{Resource: networkingv1.SchemeGroupVersion.WithResource("networkpolicies"), Namespace: namespace}, add)
		},
		func() { r.readProviders(ctx, namespace, suspects) },
		func() { autoscalers = r.readNeighbours(ctx, namespace, suspects) },
	)
	for _, workload := range all.workloads {
		workload.Autoscaler = autoscalers[workload.name()]
	}
	r.snap.within(namespace, func(n *Namespace) { n.Explored = explored })
	slices.SortFunc(all.workloads, func(a, b *Workload) int { return cmp.Compare(a.name(), b.name()) })
	return all
}

// sharesSecret reports whether a workload mounts or names a certificate Secret
// of the others, and so may provide it or depend on it.
func sharesSecret(workload *Workload, others []*Workload) bool {
	for _, other := range others {
		for _, mount := range other.Template.Mounts {
			if mount.Purpose > Unrelated && (workload.Template.Mount(mount.Secret) != nil || slices.Contains(workload.Template.words, mount.Secret)) {
				return true
			}
		}
	}
	return false
}

// neighbours picks the workloads likeliest to be the suspect's rightful one, or
// the one whose image it runs.
func neighbours(suspect Suspect, behind, all []*Workload) []*Workload {
	score := map[*Workload]int{}
	for _, workload := range all {
		score[workload] = suspect.Affinity(workload)
		for _, own := range behind {
			if slices.ContainsFunc(workload.Template.Containers, func(c Container) bool { return own.Template.Runs(c.Image) }) {
				score[workload] += sameName
			}
		}
	}
	others := Filter(all, func(w *Workload) bool {
		return w.Kind != "Job" && !slices.Contains(behind, w) && (score[w] > 0 || len(all) <= maxNeighbours)
	})
	slices.SortStableFunc(others, func(a, b *Workload) int { return score[b] - score[a] })
	return others[:min(len(others), maxNeighbours)]
}

// sameName is the affinity of a workload that has its Service's name.
const sameName = 8

// Affinity scores the signs, short of a certificate, that the backend's Service
// was written for a workload.
func (b *Backend) Affinity(workload *Workload) int {
	score := 0
	if workload.Name == b.Service.Name {
		score += sameName
	} else if stem := strings.TrimSuffix(strings.TrimSuffix(b.Service.Name, "-service"), "-svc"); strings.HasPrefix(workload.Name, stem) || strings.HasPrefix(stem, workload.Name) {
		score += 2
	}
	if port, ok := b.TargetPort(); ok && workload.Template.Has(port) {
		score += 2
	}
	for key, value := range b.Service.Selector {
		if workload.PodLabels[key] == value {
			score++
		}
	}
	if release := b.Service.Release(); release != "" && release == workload.Release() {
		score++
	}
	return score
}

func distinct[T comparable](items []T) []T {
	seen := map[T]bool{}
	return Filter(items, func(item T) bool {
		first := !seen[item]
		seen[item] = true
		return first
	})
}
