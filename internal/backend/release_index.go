package backend

import (
	"slices"
	"strings"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/lists"
)

// Release is a Snapshot of manifests, indexed.
type Release struct {
	*snapshot.Release
	index index
}

// index finds the objects of a release that are linked to a backend, so that the
// work for one backend does not grow with the others. Every key begins with a
// namespace.
type index struct {
	// labelled is by the key and value of a pod label, and has [Anywhere] too.
	labelled map[[3]string][]*snapshot.Workload
	// users, certificates and requesters are by the name of a Secret.
	users        map[[2]string][]*snapshot.Workload
	certificates map[[2]string][]*snapshot.Certificate
	requesters   map[[2]string]*snapshot.Service
	// valid names the Secrets that have, or will have, a certificate for a DNS name.
	valid map[[2]string][]string
}

// Anywhere stands for every namespace of a release.
const Anywhere = "*"

func indexOf(namespaces map[string]*snapshot.Namespace, workloads []*snapshot.Workload) index {
	x := index{
		labelled: map[[3]string][]*snapshot.Workload{}, users: map[[2]string][]*snapshot.Workload{}, certificates: map[[2]string][]*snapshot.Certificate{},
		requesters: map[[2]string]*snapshot.Service{}, valid: map[[2]string][]string{},
	}
	for _, w := range workloads {
		for key, value := range w.PodLabels {
			enter(x.labelled, [3]string{w.Namespace, key, value}, w)
			enter(x.labelled, [3]string{Anywhere, key, value}, w)
		}
		for _, secret := range secretsOf(&w.Template) {
			enter(x.users, [2]string{w.Namespace, secret}, w)
		}
	}
	for in, namespace := range namespaces {
		certify := func(secret string, hosts []string) {
			for _, host := range hosts {
				enter(x.valid, [2]string{in, strings.ToLower(host)}, secret)
			}
		}
		for _, certificate := range namespace.Certificates {
			enter(x.certificates, [2]string{in, certificate.Secret}, certificate)
			certify(certificate.Secret, certificate.DNSNames)
		}
		for _, secret := range namespace.Secrets {
			for _, cert := range secret.Certificates() {
				certify(secret.Name, cert.DNSNames)
			}
		}
		for _, service := range namespace.Services {
			if secret := service.OpenShiftSecret(); secret != "" {
				x.requesters[[2]string{in, secret}] = service
			}
		}
	}
	return x
}

func enter[K comparable, V any](lists map[K][]V, key K, value V) {
	lists[key] = append(lists[key], value)
}

// secretsOf lists the Secrets that a pod mounts or names.
func secretsOf(s *snapshot.PodSpec) []string {
	names := slices.Clone(s.Mentions)
	for _, mount := range s.Mounts {
		names = append(names, mount.Secret)
	}
	return names
}

// Requester is the Service that asks OpenShift for a Secret, or nil.
func (r *Release) Requester(secret *snapshot.Secret) *snapshot.Service {
	return r.index.requesters[[2]string{secret.Namespace, secret.Name}]
}

// Labelled lists the workloads of a namespace that have the rarest label of a
// Service's selector. Those that it selects are among them.
func (r *Release) Labelled(namespace string, service *snapshot.Service) []*snapshot.Workload {
	var fewest []*snapshot.Workload
	for key, value := range service.Selector {
		some := r.index.labelled[[3]string{namespace, key, value}]
		if len(some) == 0 {
			return nil
		}
		if fewest == nil || len(some) < len(fewest) {
			fewest = some
		}
	}
	return fewest
}

// around narrows a namespace to a Service, the workloads that it selects, the
// Secrets that they use or that are for it, and whatever fills, shares or is named
// in those.
func (r *Release) around(whole *snapshot.Namespace, service *snapshot.Service) *snapshot.Namespace {
	x, in, near := r.index, whole.Name, *whole
	near.Services, near.Secrets, near.Certificates = []*snapshot.Service{service}, nil, nil
	near.Workloads = lists.Filter(r.Labelled(in, service), func(w *snapshot.Workload) bool { return service.Selects(w.PodLabels) })

	host := service.Ref(0).Host()
	secrets := slices.Concat(x.valid[[2]string{in, host}], x.valid[[2]string{in, "*" + strings.TrimPrefix(host, service.Name)}],
		[]string{service.OpenShiftSecret()})
	for _, w := range near.Workloads {
		secrets = append(secrets, secretsOf(&w.Template)...)
	}
	for i, _ := lists.Search(whole.Secrets, service.Name+"-"); i < len(whole.Secrets) && strings.HasPrefix(whole.Secrets[i].Name, service.Name+"-"); i++ {
		secrets = append(secrets, whole.Secrets[i].Name)
	}
	for _, name := range lists.Distinct(secrets) {
		if secret := whole.Secret(name); secret != nil {
			lists.Insert(&near.Secrets, secret)
			for _, cert := range secret.Certificates() {
				for _, host := range cert.DNSNames {
					if other := whole.Service(strings.TrimSuffix(strings.ToLower(host), "."+in+".svc")); other != nil {
						lists.Insert(&near.Services, other)
					}
				}
			}
		}
		for _, certificate := range x.certificates[[2]string{in, name}] {
			lists.Insert(&near.Certificates, certificate)
		}
		for _, w := range x.users[[2]string{in, name}] {
			lists.Insert(&near.Workloads, w)
		}
	}
	return &near
}
