package bundle

import (
	"bytes"
	"crypto/x509"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/podspec"
)

// A diagnosis reads more than it turns out to need: the neighbours that it ruled
// out, and every label of what it read. The rules themselves decide what can go:
// something is left out if the findings are the same without it.

// omission takes something out of a Snapshot, and returns the way to put it back.
type omission func() (restore func())

// pruner holds the findings that must not change.
type pruner struct {
	snap     *snapshot.Snapshot
	findings []byte
}

func findingsOf(snap *snapshot.Snapshot) []byte {
	findings, _ := json.Marshal(diagnose.Run(snap, plan.Answers{})) // Plain data.
	return findings
}

func prune(snap *snapshot.Snapshot) {
	p := &pruner{snap: snap, findings: findingsOf(snap)}
	// Each pass may free what the next one drops.
	for _, pass := range []func(*snapshot.Namespace) []omission{p.services, p.workloads, p.pods, p.secrets, p.details, p.labels} {
		var omissions []omission
		for _, name := range slices.Sorted(maps.Keys(snap.Namespaces)) {
			omissions = append(omissions, pass(snap.Namespaces[name])...)
		}
		p.omit(omissions)
	}
	omissions := itemsBut(&snap.Hooks, func(h *snapshot.Hook) bool {
		return !h.Bystander || h.Service != nil && backend.FindService(snap, h.Service.String()) != nil
	})
	for _, hook := range snap.Hooks {
		omissions = append(omissions, labelsBut(&hook.Meta.Labels, installerLabels)...)
	}
	omissions = append(omissions, labelsBut(&snap.Installs, nil)...)
	omissions = append(omissions, labelsBut(&snap.Resources, nil)...)
	for name, n := range snap.Namespaces {
		if len(n.Services)+len(n.Workloads)+len(n.Pods)+len(n.Secrets)+len(n.Certificates) == 0 {
			omissions = append(omissions, func() func() {
				delete(snap.Namespaces, name)
				return func() { snap.Namespaces[name] = n }
			})
		}
	}
	p.omit(omissions)
}

// omit makes as many of the omissions as it can. Few matter, so it tries them all
// at once, and halves them only when that changes the findings.
func (p *pruner) omit(omissions []omission) {
	if len(omissions) == 0 {
		return
	}
	var restores []func()
	for _, omit := range omissions {
		restores = append(restores, omit())
	}
	if bytes.Equal(findingsOf(p.snap), p.findings) {
		return
	}
	for _, restore := range slices.Backward(restores) {
		restore()
	}
	if half := len(omissions) / 2; half > 0 {
		p.omit(omissions[:half])
		p.omit(omissions[half:])
	}
}

// change is the omission that gives a field another value.
func change[T any](field *T, to func(T) T) omission {
	return func() func() {
		was := *field
		*field = to(was)
		return func() { *field = was }
	}
}

// itemsBut offers each item of a list that is not wanted.
func itemsBut[T comparable](list *[]T, wanted func(T) bool) []omission {
	var omissions []omission
	for _, item := range *list {
		if !wanted(item) {
			omissions = append(omissions, change(list, func(items []T) []T {
				return lists.Filter(items, func(other T) bool { return other != item })
			}))
		}
	}
	return omissions
}

func never[T any](T) bool { return false }

func (p *pruner) services(n *snapshot.Namespace) []omission {
	asked := func(s *snapshot.Service) bool {
		return slices.ContainsFunc(backend.HooksCalling(p.snap, s), func(h *snapshot.Hook) bool { return !h.Bystander })
	}
	return slices.Concat(
		itemsBut(&n.Services, asked),
		itemsBut(&n.Certificates, never),
		itemsBut(&n.Policies, never),
		itemsBut(&n.Budgets, never),
		itemsBut(&n.Uses, never),
	)
}

func selected(n *snapshot.Namespace, labels map[string]string) bool {
	return slices.ContainsFunc(n.Services, func(s *snapshot.Service) bool { return backend.Selects(s, labels) })
}

func (p *pruner) workloads(n *snapshot.Namespace) []omission {
	return itemsBut(&n.Workloads, func(w *snapshot.Workload) bool { return selected(n, w.PodLabels) })
}

func (p *pruner) pods(n *snapshot.Namespace) []omission {
	return itemsBut(&n.Pods, func(pod *snapshot.Pod) bool { return selected(n, pod.Labels) || backend.WorkloadOf(n, pod) != nil })
}

// secrets spares those that a backend uses, or would use once it is repaired.
func (p *pruner) secrets(n *snapshot.Namespace) []omission {
	used := sets.New[string]()
	var served snapshot.Certificates
	for _, spec := range specsOf(n) {
		used.Insert(spec.Mentions...)
		for _, mount := range spec.Mounts {
			if mount.Purpose > snapshot.Unrelated {
				used.Insert(mount.Secret)
			}
		}
	}
	for _, pod := range n.Pods {
		for _, handshake := range pod.Handshakes {
			served = append(served, handshake.Chain...)
		}
	}
	return itemsBut(&n.Secrets, func(secret *snapshot.Secret) bool {
		certs := backend.CertificatesIn(secret)
		return used.Has(secret.Name) ||
			slices.ContainsFunc(certs, func(c *x509.Certificate) bool { return slices.ContainsFunc(served, c.Equal) }) ||
			slices.ContainsFunc(n.Services, func(s *snapshot.Service) bool {
				return len(certs) == 0 && strings.HasPrefix(secret.Name, s.Name+"-") ||
					slices.ContainsFunc(certs, func(c *x509.Certificate) bool { return c.VerifyHostname(backend.RefTo(s, 0).Host()) == nil })
			})
	})
}

func specsOf(n *snapshot.Namespace) []*snapshot.PodSpec {
	var specs []*snapshot.PodSpec
	for _, w := range n.Workloads {
		specs = append(specs, &w.Template)
	}
	for _, pod := range n.Pods {
		specs = append(specs, &pod.Spec)
	}
	return specs
}

// details offers what is known of the objects that stay.
func (p *pruner) details(n *snapshot.Namespace) []omission {
	var omissions []omission
	// A number that only looks like a port may be a PIN.
	ports, specs := sets.New[int32](), specsOf(n)
	for _, service := range n.Services {
		for _, port := range service.Ports {
			for _, spec := range specs {
				ports.Insert(podspec.Target(spec, port.TargetPort))
			}
		}
	}
	for _, pod := range n.Pods {
		for _, handshake := range pod.Handshakes {
			if handshake.Outcome != snapshot.Closed {
				ports.Insert(handshake.Port)
			}
		}
	}
	for _, pod := range n.Pods {
		omissions = append(omissions, itemsBut(&pod.Events, func(event snapshot.Event) bool { return event.Symptom != "" })...)
		omissions = append(omissions, change(&pod.Handshakes, func(all []snapshot.Handshake) []snapshot.Handshake {
			return lists.Filter(all, func(h snapshot.Handshake) bool { return ports.Has(h.Port) })
		}))
	}
	for _, spec := range specs {
		for i := range spec.Containers {
			omissions = append(omissions, itemsBut(&spec.Containers[i].Listeners, func(l snapshot.Listener) bool { return ports.Has(l.Port) })...)
		}
		omissions = append(omissions, change(&spec.Mounts, func(all []snapshot.Mount) []snapshot.Mount {
			return lists.Filter(all, func(m snapshot.Mount) bool { return m.Purpose > snapshot.Unrelated || n.Secret(m.Secret) != nil })
		}))
	}
	for _, w := range n.Workloads {
		omissions = append(omissions, change(&w.Revisions, func(all []snapshot.Revision) []snapshot.Revision { return all[:min(len(all), 1)] }))
		if w.Owner != nil {
			omissions = append(omissions, change(&w.Owner.ImageFields, func(map[string][]string) map[string][]string { return nil }))
		}
	}
	return omissions
}

// installerLabels tell which release an object came with.
var installerLabels = sets.New("app.kubernetes.io/instance", "release")

func (p *pruner) labels(n *snapshot.Namespace) []omission {
	ofPods, ofNamespace := sets.New[string](), sets.New(corev1.LabelMetadataName)
	for _, hook := range p.snap.Hooks {
		if hook.Admission != nil {
			ofPods.Insert(keysOf(hook.Admission.ObjectSelector)...)
			ofNamespace.Insert(keysOf(hook.Admission.NamespaceSelector)...)
		}
	}
	omissions := labelsBut(&n.Labels, ofNamespace)
	for _, service := range n.Services {
		ofPods.Insert(slices.Collect(maps.Keys(service.Selector))...)
		omissions = append(omissions, labelsBut(&service.Labels, installerLabels)...)
	}
	for _, policy := range n.Policies {
		ofPods.Insert(keysOf(&policy.PodSelector)...)
		omissions = append(omissions, labelsBut(&policy.Labels, nil)...)
	}
	for _, w := range n.Workloads {
		ofPods.Insert(keysOf(w.Selector)...)
	}
	for _, w := range n.Workloads {
		omissions = append(omissions, labelsBut(&w.Labels, installerLabels)...)
		omissions = append(omissions, labelsBut(&w.PodLabels, ofPods)...)
	}
	for _, pod := range n.Pods {
		omissions = append(omissions, labelsBut(&pod.Labels, ofPods)...)
	}
	for _, secret := range n.Secrets {
		omissions = append(omissions, labelsBut(&secret.Labels, nil)...)
	}
	for _, certificate := range n.Certificates {
		omissions = append(omissions, labelsBut(&certificate.Labels, nil)...)
	}
	return omissions
}

func keysOf(selector *metav1.LabelSelector) []string {
	if selector == nil {
		return nil
	}
	keys := slices.Collect(maps.Keys(selector.MatchLabels))
	for _, requirement := range selector.MatchExpressions {
		keys = append(keys, requirement.Key)
	}
	return keys
}

// labelsBut offers each label that is not wanted.
func labelsBut[V any](labels *map[string]V, wanted sets.Set[string]) []omission {
	var omissions []omission
	for _, key := range sets.List(sets.KeySet(*labels).Difference(wanted)) {
		omissions = append(omissions, change(labels, func(all map[string]V) map[string]V {
			rest := maps.Clone(all)
			delete(rest, key)
			return rest
		}))
	}
	return omissions
}
