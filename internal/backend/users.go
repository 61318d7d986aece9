package backend

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/podspec"
)

// OwnWorkloads lists those behind the Service that serve the hooks, and not only
// another of its ports.
func (f *Facts) OwnWorkloads() []*snapshot.Workload {
	target, _ := f.TargetPort()
	return lists.Filter(f.Workloads, func(w *snapshot.Workload) bool {
		return w == f.Workloads[0] || podspec.HasPort(&w.Template, target) || slices.ContainsFunc(PodsOf(f.Namespace, w), func(pod *snapshot.Pod) bool {
			return f.Answer(pod) != nil && len(f.Answer(pod).Chain) > 0
		})
	})
}

// ownUsers names the backend and its provider, as a [snapshot.Use] would.
func (f *Facts) ownUsers() sets.Set[string] {
	own := sets.New(f.Provider().Name)
	for _, w := range f.Mounters() {
		own.Insert(w.String())
	}
	for _, pod := range f.Pods {
		if WorkloadOf(f.Namespace, pod) == nil && f.Target(pod) != 0 {
			own.Insert("Pod "+pod.Name, strings.Replace(pod.Workload, "/", " ", 1))
		}
	}
	return own
}

// SecretUsers lists who, beside the backend and the Secret's provider, takes any of
// the keys of the serving Secret.
func (f *Facts) SecretUsers(keys ...string) []*snapshot.Use {
	own := f.ownUsers()
	return lists.Filter(f.Namespace.Uses, func(use *snapshot.Use) bool {
		return use.Secret == f.Secret.Name && !own.Has(use.By) && (len(use.Keys) == 0 || sets.New(use.Keys...).HasAny(keys...))
	})
}

// PortUsers names what is known to depend on a port of a Service, beside hooks:
// Ingresses, routes, load balancers, and pods that are given its https URL.
func (f *Facts) PortUsers(service *snapshot.Service, port corev1.ServicePort) []string {
	var users []string
	own := f.ownUsers()
	for _, use := range f.Namespace.Uses {
		if use.Service == service.Name && !own.Has(use.By) && slices.Contains([]string{"", port.Name, strconv.Itoa(int(port.Port))}, use.Port) {
			users = append(users, use.By)
		}
	}
	return users
}

// Budget returns the tightest disruption budget over a pod, or nil.
func (f *Facts) Budget(pod *snapshot.Pod) *snapshot.Budget {
	budgets := lists.Filter(f.Namespace.Budgets, func(b *snapshot.Budget) bool { return b.Selector != nil && Matches(b.Selector, pod.Labels) })
	if len(budgets) == 0 {
		return nil
	}
	return slices.MinFunc(budgets, func(a, b *snapshot.Budget) int { return cmp.Compare(a.Allowed, b.Allowed) })
}

// ExceededBudget returns the budget that forbids stopping n of some pods at once, or nil.
// Those that are not ready count for nothing.
func (f *Facts) ExceededBudget(pods []*snapshot.Pod, n int32) *snapshot.Budget {
	ready := lists.Filter(pods, func(p *snapshot.Pod) bool { return p.Ready })
	for _, pod := range ready {
		if budget := f.Budget(pod); budget != nil && budget.Allowed < min(n, int32(len(ready))) {
			return budget
		}
	}
	return nil
}

// GoodPods lists the replicas that the API server accepts, if it rejects others.
func (f *Facts) GoodPods() []*snapshot.Pod {
	var good []*snapshot.Pod
	for _, a := range lists.Filter(f.Answers, f.Accepts) {
		good = append(good, a.Pod)
	}
	if len(good) == len(f.Answers) {
		return nil
	}
	return good
}

// Clients names those, beside hooks, who can verify the served certificate today.
func (f *Facts) Clients() []string {
	if f.Served == nil || !Current(f.Served[0], f.Snapshot.Taken) || f.Service == nil {
		return nil
	}
	leaf := f.Served[0]
	var clients []string
	outside := f.OutsideNames(leaf)
	// An Ingress or a Gateway that serves the Secret itself accounts for such names.
	if f.ForHost(leaf) && (f.Secret == nil || !slices.ContainsFunc(f.SecretUsers(f.Secret.CertKey), terminatesTLS)) {
		for _, name := range outside {
			clients = append(clients, "clients of "+name)
		}
	}
	if s := f.Secret; s != nil && s.Entry(s.CAKey()) != nil && len(snapshot.Names(leaf)) > 0 && Verify(f.Served, s.Entry(s.CAKey()).Certs, f.Snapshot.Taken) == nil {
		for _, use := range f.SecretUsers(s.CAKey()) {
			if len(use.Keys) > 0 && !slices.Contains(use.Keys, s.KeyKey) {
				clients = append(clients, use.By)
			}
		}
	}
	for _, service := range f.Namespace.Services {
		named := slices.ContainsFunc(pki.ServiceNames(service.Namespace, service.Name), func(name string) bool { return leaf.VerifyHostname(name) == nil })
		for _, port := range service.Ports {
			if (named || len(outside) > 0) && f.presents(leaf, service, port) {
				clients = append(clients, f.PortUsers(service, port)...)
				if !slices.ContainsFunc(f.HooksOf(service), func(h *snapshot.Hook) bool { return h.Service.Port == port.Port }) {
					clients = append(clients, fmt.Sprintf("clients of port %d of Service %s", port.Port, service.Name))
				}
			}
		}
	}
	return lists.Set(clients)
}

func terminatesTLS(use *snapshot.Use) bool {
	return strings.HasPrefix(use.By, "Ingress ") || strings.HasPrefix(use.By, "Gateway ")
}

// presents reports whether a port of a Service leads to a pod of the backend that
// presents a certificate there.
func (f *Facts) presents(leaf *x509.Certificate, service *snapshot.Service, port corev1.ServicePort) bool {
	return slices.ContainsFunc(f.Endpoints, func(pod *snapshot.Pod) bool {
		handshake := HandshakeAt(pod, podspec.Target(&pod.Spec, port.TargetPort), f.Host)
		return Selects(service, pod.Labels) && handshake != nil && slices.ContainsFunc(handshake.Chain, leaf.Equal)
	})
}
