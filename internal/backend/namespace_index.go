package backend

import (
	"crypto/x509"
	"slices"
	"strings"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/lists"
)

const (
	// maxSearched is more objects of a kind than bear on the hooks of a real namespace.
	maxSearched = 64
	// maxFollowed is how many objects of a large namespace are followed along an indirect link.
	maxFollowed = 4
)

// namespaceIndex indexes a namespace that is too large to search for each of its backends.
// Services, policies and budgets are under the rarest label that they select by.
type namespaceIndex struct {
	whole        *snapshot.Namespace
	workloads    links[*snapshot.Workload]
	pods         links[*snapshot.Pod]
	services     links[*snapshot.Service]
	secretNames  links[string]
	certificates links[*snapshot.Certificate]
	policies     links[*snapshot.Policy]
	budgets      links[*snapshot.Budget]
	uses         links[*snapshot.Use]
}

func indexNamespace(n *snapshot.Namespace) *namespaceIndex {
	x := &namespaceIndex{
		whole: n, workloads: links[*snapshot.Workload]{}, pods: links[*snapshot.Pod]{}, services: links[*snapshot.Service]{},
		secretNames: links[string]{}, certificates: links[*snapshot.Certificate]{},
		policies: links[*snapshot.Policy]{}, budgets: links[*snapshot.Budget]{}, uses: links[*snapshot.Use]{},
	}
	for _, w := range n.Workloads {
		x.workloads.label(w.PodLabels, w)
		for _, secret := range secretsOf(&w.Template) {
			x.workloads.add(bySecret, "", secret, w)
		}
	}
	for _, pod := range n.Pods {
		x.pods.label(pod.Labels, pod)
		x.pods.add(byWorkload, "", pod.Workload, pod)
		for _, host := range hostsOf(servedBy(pod)) {
			x.pods.add(byHost, "", host, pod)
		}
	}
	for _, secret := range n.Secrets {
		for _, host := range hostsOf(CertificatesIn(secret)) {
			x.secretNames.add(byHost, "", host, secret.Name)
		}
		for _, ca := range lists.Filter(CertificatesIn(secret), func(c *x509.Certificate) bool { return c.IsCA }) {
			x.secretNames.add(bySubject, string(ca.SubjectKeyId), string(ca.RawSubject), secret.Name)
			x.secretNames.add(bySubject, "", string(ca.RawSubject), secret.Name)
		}
	}
	for _, certificate := range n.Certificates {
		x.certificates.add(bySecret, "", certificate.Secret, certificate)
		for _, host := range certificate.DNSNames {
			x.secretNames.add(byHost, "", strings.ToLower(host), certificate.Secret)
		}
	}
	for _, service := range lists.Filter(n.Services, func(s *snapshot.Service) bool { return len(s.Selector) > 0 }) {
		label := x.workloads.rarestLabel(service.Selector)
		x.services[label] = append(x.services[label], service)
	}
	for _, policy := range n.Policies {
		label := x.pods.rarestLabel(policy.PodSelector.MatchLabels)
		x.policies[label] = append(x.policies[label], policy)
	}
	for _, budget := range lists.Filter(n.Budgets, func(b *snapshot.Budget) bool { return b.Selector != nil }) {
		label := x.pods.rarestLabel(budget.Selector.MatchLabels)
		x.budgets[label] = append(x.budgets[label], budget)
	}
	for _, use := range n.Uses {
		x.uses.add(bySecret, "", use.Secret, use)
		x.uses.add(byService, "", use.Service, use)
	}
	return x
}

func (l links[T]) label(labels map[string]string, object T) {
	for key, value := range labels {
		l.add(byLabel, key, value, object)
	}
}

// selecting lists the objects that may select a pod with some labels.
func (l links[T]) selecting(labels map[string]string) []T {
	objects := l.get(byLabel, "", "")
	for key, value := range labels {
		objects = append(objects, l.get(byLabel, key, value)...)
	}
	return objects
}

// secretsOf lists the Secrets that a pod mounts or names.
func secretsOf(s *snapshot.PodSpec) []string {
	return append(lists.Map(s.Mounts, func(m snapshot.Mount) string { return m.Secret }), s.Mentions...)
}

func servedBy(pod *snapshot.Pod) (certs snapshot.Certificates) {
	for _, handshake := range pod.Handshakes {
		certs = append(certs, handshake.Chain...)
	}
	return certs
}

func hostsOf(certs snapshot.Certificates) (hosts []string) {
	for _, cert := range certs {
		hosts = append(hosts, lists.Map(cert.DNSNames, strings.ToLower)...)
	}
	return hosts
}

// selected is [PodsBehind] without the search.
func (x *namespaceIndex) selected(service *snapshot.Service) []*snapshot.Pod {
	return PodsBehind(&snapshot.Namespace{Pods: x.pods.rarest(service.Selector)}, service)
}

func (x *namespaceIndex) behind(service *snapshot.Service) []*snapshot.Workload {
	return WorkloadsBehind(&snapshot.Namespace{Workloads: x.workloads.rarest(service.Selector)}, service)
}

// around narrows the namespace to what is linked to a backend: its pods and workloads,
// the Secrets that they use or that are for it, and whatever fills, shares, selects or
// is named in those. Everything that uses or selects its own objects is there.
func (x *namespaceIndex) around(f *Facts) *snapshot.Namespace {
	near := *x.whole
	near.Services, near.Workloads, near.Pods = []*snapshot.Service{f.Service}, x.behind(f.Service), slices.Clone(f.Pods)
	near.Secrets, near.Certificates, near.Policies, near.Budgets, near.Uses = nil, nil, nil, nil, nil

	secrets, certs := x.secretsFor(f.Backend), snapshot.Certificates{}
	for _, pod := range f.Pods {
		include(&near.Workloads, WorkloadOf(x.whole, pod))
		certs = append(certs, servedBy(pod)...)
		secrets = append(secrets, secretsOf(&pod.Spec)...)
		secrets = append(secrets, lists.Map(pod.Events, func(n snapshot.Event) string { return n.Secret })...)
	}
	for _, w := range near.Workloads {
		secrets = append(secrets, secretsOf(&w.Template)...)
	}
	if len(near.Workloads) == 0 {
		i, _ := lists.Search(x.whole.Workloads, "Deployment/"+f.Service.Name)
		near.Workloads = slices.Clone(lists.First(x.whole.Workloads[max(0, i-maxFollowed/2):], maxFollowed))
	}
	for _, host := range hostsOf(certs) {
		secrets = append(secrets, lists.First(x.secretNames.get(byHost, "", host), maxFollowed)...)
	}
	for _, name := range lists.Set(secrets) {
		include(&near.Secrets, x.whole.Secret(name))
		include(&near.Certificates, x.certificates.get(bySecret, "", name)...)
		include(&near.Workloads, lists.First(x.workloads.get(bySecret, "", name), maxSearched)...)
	}
	for _, pod := range lists.First(x.pods.get(byHost, "", f.Host), maxFollowed) {
		include(&near.Workloads, WorkloadOf(x.whole, pod))
	}
	for _, secret := range slices.Clone(near.Secrets) {
		certs = append(certs, CertificatesIn(secret)...)
		if secret.Owner != nil {
			include(&near.Workloads, lists.LookUp(x.whole.Workloads, secret.Owner.Kind+"/"+secret.Owner.Name))
		}
	}
	x.addIssuers(&near, certs)
	for _, host := range append(hostsOf(certs), f.CallError.Names...) {
		if name, ok := strings.CutSuffix(host, "."+near.Name+".svc"); ok && name != f.Service.Name && x.whole.Service(name) != nil {
			include(&near.Services, x.whole.Service(name))
			include(&near.Workloads, lists.First(x.behind(x.whole.Service(name)), maxFollowed)...)
		}
	}
	x.addDependents(&near)
	return &near
}

// secretsFor names the Secrets that are for a backend's host, or named after its Service.
func (x *namespaceIndex) secretsFor(b *Backend) []string {
	host, all := b.Ref.Host(), x.whole.Secrets
	names := slices.Concat(lists.First(x.secretNames.get(byHost, "", host), maxFollowed),
		lists.First(x.secretNames.get(byHost, "", "*"+strings.TrimPrefix(host, b.Ref.Name)), maxFollowed))
	i, _ := lists.Search(all, b.Ref.Name+"-")
	for _, secret := range lists.First(all[i:], maxSearched) {
		if !strings.HasPrefix(secret.Name, b.Ref.Name+"-") {
			break
		}
		names = append(names, secret.Name)
	}
	return names
}

// addIssuers adds the Secrets that hold the CAs above some certificates.
func (x *namespaceIndex) addIssuers(near *snapshot.Namespace, certs snapshot.Certificates) {
	for _, cert := range certs {
		for _, name := range lists.First(x.secretNames.get(bySubject, string(cert.AuthorityKeyId), string(cert.RawIssuer)), maxFollowed) {
			if near.Secret(name) == nil && len(near.Secrets) < maxSearched {
				include(&near.Secrets, x.whole.Secret(name))
				x.addIssuers(near, CertificatesIn(x.whole.Secret(name)))
			}
		}
	}
}

// addDependents adds the workloads' pods and Secrets, and what selects or uses those.
func (x *namespaceIndex) addDependents(near *snapshot.Namespace) {
	for _, w := range near.Workloads {
		include(&near.Pods, x.pods.get(byWorkload, "", w.Key())...)
		include(&near.Services, x.services.selecting(w.PodLabels)...)
		for _, mount := range w.Template.Mounts {
			include(&near.Secrets, x.whole.Secret(mount.Secret))
		}
	}
	for _, pod := range near.Pods {
		include(&near.Services, x.services.selecting(pod.Labels)...)
		include(&near.Policies, x.policies.selecting(pod.Labels)...)
		include(&near.Budgets, x.budgets.selecting(pod.Labels)...)
	}
	for _, secret := range near.Secrets {
		near.Uses = append(near.Uses, x.uses.get(bySecret, "", secret.Name)...)
	}
	for _, service := range near.Services {
		near.Uses = append(near.Uses, x.uses.get(byService, "", service.Name)...)
	}
}

// include adds to a sorted list the objects that are neither nil nor there.
func include[T interface {
	comparable
	lists.Named
}](sorted *[]T, objects ...T) {
	var none T
	for _, object := range objects {
		if object != none && !slices.Contains(lists.First(*sorted, maxFollowed), object) {
			lists.Insert(sorted, object)
		}
	}
}
