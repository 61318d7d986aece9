package snapshot

import (
	"slices"
	"strings"
)

// index finds the objects of a release that are linked to a backend, so that the
// work for one backend does not grow with the others. Every key begins with a
// namespace.
type index struct {
	// labelled is by the key and value of a pod label.
	labelled map[[3]string][]*Workload
	// users, issuances and requesters are by the name of a Secret.
	users      map[[2]string][]*Workload
	issuances  map[[2]string][]*Issuance
	requesters map[[2]string]*Service
	// valid names the Secrets that have, or will have, a certificate for a DNS name.
	valid map[[2]string][]string
}

func indexOf(namespaces map[string]*Namespace) index {
	x := index{
		labelled: map[[3]string][]*Workload{}, users: map[[2]string][]*Workload{}, issuances: map[[2]string][]*Issuance{},
		requesters: map[[2]string]*Service{}, valid: map[[2]string][]string{},
	}
	for in, namespace := range namespaces {
		certify := func(secret string, hosts []string) {
			for _, host := range hosts {
				enter(x.valid, [2]string{in, strings.ToLower(host)}, secret)
			}
		}
		for _, w := range namespace.Workloads {
			for key, value := range w.PodLabels {
				enter(x.labelled, [3]string{in, key, value}, w)
			}
			for _, secret := range w.Template.secrets() {
				enter(x.users, [2]string{in, secret}, w)
			}
		}
		for _, issuance := range namespace.Issuances {
			enter(x.issuances, [2]string{in, issuance.Secret}, issuance)
			certify(issuance.Secret, issuance.DNSNames)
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

// secrets lists the Secrets that a pod mounts or names.
func (s *PodSpec) secrets() []string {
	names := slices.Clone(s.Mentions)
	for _, mount := range s.Mounts {
		names = append(names, mount.Secret)
	}
	return names
}

// Requester is the Service that asks OpenShift for a Secret, or nil.
func (r *Release) Requester(secret *Secret) *Service {
	return r.index.requesters[[2]string{secret.Namespace, secret.Name}]
}

// around narrows a namespace to the workloads that a Service selects, the Secrets
// that they use or that are for the Service, and whatever fills or shares those.
func (x index) around(whole *Namespace, service *Service) *Namespace {
	in, near := whole.Name, *whole
	near.Workloads, near.Secrets, near.Issuances = nil, nil, nil

	var fewest []*Workload
	for key, value := range service.Selector {
		if some := x.labelled[[3]string{in, key, value}]; len(some) > 0 && (fewest == nil || len(some) < len(fewest)) {
			fewest = some
		}
	}
	near.Workloads = Filter(fewest, func(w *Workload) bool { return service.Selects(w.PodLabels) })

	host := service.Ref(0).Host()
	secrets := slices.Concat(x.valid[[2]string{in, host}], x.valid[[2]string{in, "*" + strings.TrimPrefix(host, service.Name)}],
		[]string{service.OpenShiftSecret()})
	for _, w := range near.Workloads {
		secrets = append(secrets, w.Template.secrets()...)
	}
	for i, _ := search(whole.Secrets, service.Name+"-"); i < len(whole.Secrets) && strings.HasPrefix(whole.Secrets[i].Name, service.Name+"-"); i++ {
		secrets = append(secrets, whole.Secrets[i].Name)
	}
	for _, name := range distinct(secrets) {
		if secret := whole.Secret(name); secret != nil {
			insert(&near.Secrets, secret)
		}
		for _, issuance := range x.issuances[[2]string{in, name}] {
			insert(&near.Issuances, issuance)
		}
		for _, w := range x.users[[2]string{in, name}] {
			insert(&near.Workloads, w)
		}
	}
	return &near
}
