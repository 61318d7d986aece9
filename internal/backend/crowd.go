package backend

import (
	"crypto/x509"
	"slices"
	"strings"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/lists"
)

const (
	// crowded is more objects of a kind than bear on the hooks of a real namespace.
	crowded = 64
	// nearby is how many objects of a crowd are followed along an indirect link.
	nearby = 4
)

// crowd indexes a namespace that is too large to search for each of its backends.
// Services, policies and budgets are under the rarest label that they select by.
type crowd struct {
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

func crowdOf(n *snapshot.Namespace) *crowd {
	c := &crowd{
		whole: n, workloads: links[*snapshot.Workload]{}, pods: links[*snapshot.Pod]{}, services: links[*snapshot.Service]{},
		secretNames: links[string]{}, certificates: links[*snapshot.Certificate]{},
		policies: links[*snapshot.Policy]{}, budgets: links[*snapshot.Budget]{}, uses: links[*snapshot.Use]{},
	}
	for _, w := range n.Workloads {
		c.workloads.label(w.PodLabels, w)
		for _, secret := range secretsOf(&w.Template) {
			c.workloads.add(bySecret, "", secret, w)
		}
	}
	for _, pod := range n.Pods {
		c.pods.label(pod.Labels, pod)
		c.pods.add(byWorkload, "", pod.Workload, pod)
		for _, host := range hostsOf(servedBy(pod)) {
			c.pods.add(byHost, "", host, pod)
		}
	}
	for _, secret := range n.Secrets {
		for _, host := range hostsOf(CertificatesIn(secret)) {
			c.secretNames.add(byHost, "", host, secret.Name)
		}
		for _, ca := range lists.Filter(CertificatesIn(secret), func(c *x509.Certificate) bool { return c.IsCA }) {
			c.secretNames.add(bySubject, string(ca.SubjectKeyId), string(ca.RawSubject), secret.Name)
			c.secretNames.add(bySubject, "", string(ca.RawSubject), secret.Name)
		}
	}
	for _, certificate := range n.Certificates {
		c.certificates.add(bySecret, "", certificate.Secret, certificate)
		for _, host := range certificate.DNSNames {
			c.secretNames.add(byHost, "", strings.ToLower(host), certificate.Secret)
		}
	}
	for _, service := range lists.Filter(n.Services, func(s *snapshot.Service) bool { return len(s.Selector) > 0 }) {
		label := c.workloads.rarestLabel(service.Selector)
		c.services[label] = append(c.services[label], service)
	}
	for _, policy := range n.Policies {
		label := c.pods.rarestLabel(policy.PodSelector.MatchLabels)
		c.policies[label] = append(c.policies[label], policy)
	}
	for _, budget := range lists.Filter(n.Budgets, func(b *snapshot.Budget) bool { return b.Selector != nil }) {
		label := c.pods.rarestLabel(budget.Selector.MatchLabels)
		c.budgets[label] = append(c.budgets[label], budget)
	}
	for _, use := range n.Uses {
		c.uses.add(bySecret, "", use.Secret, use)
		c.uses.add(byService, "", use.Service, use)
	}
	return c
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
func (c *crowd) selected(service *snapshot.Service) []*snapshot.Pod {
	return PodsBehind(&snapshot.Namespace{Pods: c.pods.rarest(service.Selector)}, service)
}

func (c *crowd) behind(service *snapshot.Service) []*snapshot.Workload {
	return WorkloadsBehind(&snapshot.Namespace{Workloads: c.workloads.rarest(service.Selector)}, service)
}

// around narrows the namespace to what is linked to a backend: its pods and workloads,
// the Secrets that they use or that are for it, and whatever fills, shares, selects or
// is named in those. Everything that uses or selects its own objects is there.
func (c *crowd) around(f *Facts) *snapshot.Namespace {
	near := *c.whole
	near.Services, near.Workloads, near.Pods = []*snapshot.Service{f.Service}, c.behind(f.Service), slices.Clone(f.Pods)
	near.Secrets, near.Certificates, near.Policies, near.Budgets, near.Uses = nil, nil, nil, nil, nil

	secrets, certs := c.secretsFor(f.Backend), snapshot.Certificates{}
	for _, pod := range f.Pods {
		include(&near.Workloads, WorkloadOf(c.whole, pod))
		certs = append(certs, servedBy(pod)...)
		secrets = append(secrets, secretsOf(&pod.Spec)...)
		secrets = append(secrets, lists.Map(pod.Notices, func(n snapshot.Notice) string { return n.Secret })...)
	}
	for _, w := range near.Workloads {
		secrets = append(secrets, secretsOf(&w.Template)...)
	}
	if len(near.Workloads) == 0 {
		i, _ := lists.Search(c.whole.Workloads, "Deployment/"+f.Service.Name)
		near.Workloads = slices.Clone(lists.First(c.whole.Workloads[max(0, i-nearby/2):], nearby))
	}
	for _, host := range hostsOf(certs) {
		secrets = append(secrets, lists.First(c.secretNames.get(byHost, "", host), nearby)...)
	}
	for _, name := range lists.Set(secrets) {
		include(&near.Secrets, c.whole.Secret(name))
		include(&near.Certificates, c.certificates.get(bySecret, "", name)...)
		include(&near.Workloads, lists.First(c.workloads.get(bySecret, "", name), crowded)...)
	}
	for _, pod := range lists.First(c.pods.get(byHost, "", f.Host), nearby) {
		include(&near.Workloads, WorkloadOf(c.whole, pod))
	}
	for _, secret := range slices.Clone(near.Secrets) {
		certs = append(certs, CertificatesIn(secret)...)
		if secret.Owner != nil {
			include(&near.Workloads, lists.LookUp(c.whole.Workloads, secret.Owner.Kind+"/"+secret.Owner.Name))
		}
	}
	c.addIssuers(&near, certs)
	for _, host := range append(hostsOf(certs), f.CallError.Names...) {
		if name, ok := strings.CutSuffix(host, "."+near.Name+".svc"); ok && name != f.Service.Name && c.whole.Service(name) != nil {
			include(&near.Services, c.whole.Service(name))
			include(&near.Workloads, lists.First(c.behind(c.whole.Service(name)), nearby)...)
		}
	}
	c.addDependents(&near)
	return &near
}

// secretsFor names the Secrets that are for a backend's host, or named after its Service.
func (c *crowd) secretsFor(b *Backend) []string {
	host, all := b.Ref.Host(), c.whole.Secrets
	names := slices.Concat(lists.First(c.secretNames.get(byHost, "", host), nearby),
		lists.First(c.secretNames.get(byHost, "", "*"+strings.TrimPrefix(host, b.Ref.Name)), nearby))
	i, _ := lists.Search(all, b.Ref.Name+"-")
	for _, secret := range lists.First(all[i:], crowded) {
		if !strings.HasPrefix(secret.Name, b.Ref.Name+"-") {
			break
		}
		names = append(names, secret.Name)
	}
	return names
}

// addIssuers adds the Secrets that hold the CAs above some certificates.
func (c *crowd) addIssuers(near *snapshot.Namespace, certs snapshot.Certificates) {
	for _, cert := range certs {
		for _, name := range lists.First(c.secretNames.get(bySubject, string(cert.AuthorityKeyId), string(cert.RawIssuer)), nearby) {
			if near.Secret(name) == nil && len(near.Secrets) < crowded {
				include(&near.Secrets, c.whole.Secret(name))
				c.addIssuers(near, CertificatesIn(c.whole.Secret(name)))
			}
		}
	}
}

// addDependents adds the workloads' pods and Secrets, and what selects or uses those.
func (c *crowd) addDependents(near *snapshot.Namespace) {
	for _, w := range near.Workloads {
		include(&near.Pods, c.pods.get(byWorkload, "", w.Key())...)
		include(&near.Services, c.services.selecting(w.PodLabels)...)
		for _, mount := range w.Template.Mounts {
			include(&near.Secrets, c.whole.Secret(mount.Secret))
		}
	}
	for _, pod := range near.Pods {
		include(&near.Services, c.services.selecting(pod.Labels)...)
		include(&near.Policies, c.policies.selecting(pod.Labels)...)
		include(&near.Budgets, c.budgets.selecting(pod.Labels)...)
	}
	for _, secret := range near.Secrets {
		near.Uses = append(near.Uses, c.uses.get(bySecret, "", secret.Name)...)
	}
	for _, service := range near.Services {
		near.Uses = append(near.Uses, c.uses.get(byService, "", service.Name)...)
	}
}

// include adds to a sorted list the objects that are neither nil nor there.
func include[T interface {
	comparable
	lists.Named
}](sorted *[]T, objects ...T) {
	var none T
	for _, object := range objects {
		if object != none && !slices.Contains(lists.First(*sorted, nearby), object) {
			lists.Insert(sorted, object)
		}
	}
}
