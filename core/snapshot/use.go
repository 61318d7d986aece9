package snapshot

import (
	"cmp"
	"encoding/json"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Use is one object's dependence on a Secret, or on a port of a Service.
type Use struct {
	// By is the object, as in "Ingress shop".
	By     string `json:"by"`
	Secret string `json:"secret,omitempty"`
	// Keys lists the keys that it takes, when it does not take all.
	Keys    []string `json:"keys,omitempty"`
	Service string   `json:"service,omitempty"`
	// Port is the number or the name of the Service's port, and empty for every port.
	Port string `json:"port,omitempty"`

	// namespace is that of the Secret or the Service.
	namespace string
}

var keyPair = []string{corev1.TLSCertKey, corev1.TLSPrivateKeyKey}

// usesOf lists what an object of any kind depends on. Until [Snapshot.Settle], that
// includes every argument which may turn out to be a Secret's name.
func usesOf(object metav1.Object) []*Use {
	var kind string
	var uses []*Use
	switch o := object.(type) {
	case *appsv1.Deployment:
		kind, uses = "Deployment", podUses(&o.Spec.Template.Spec, true)
	case *appsv1.StatefulSet:
		kind, uses = "StatefulSet", podUses(&o.Spec.Template.Spec, true)
	case *appsv1.DaemonSet:
		kind, uses = "DaemonSet", podUses(&o.Spec.Template.Spec, true)
	// A Job that only names a Secret makes it.
	case *batchv1.CronJob:
		kind, uses = "CronJob", podUses(&o.Spec.JobTemplate.Spec.Template.Spec, false)
	case *corev1.Pod:
		if kind = "Pod"; !leaving(o) {
			uses = podUses(&o.Spec, !strings.HasPrefix(controllerOf(o), "Job/"))
		}
	case *corev1.Service:
		if kind = "the " + string(o.Spec.Type) + " of Service"; o.Spec.Type == corev1.ServiceTypeLoadBalancer || o.Spec.Type == corev1.ServiceTypeNodePort {
			uses = []*Use{{Service: o.Name}}
		}
	case *networkingv1.Ingress:
		kind, uses = "Ingress", ingressUses(o)
	case *unstructured.Unstructured:
		kind, uses = o.GetKind(), gatewayUses(o)
	}
	by := kind + " " + object.GetName()
	if pod, ok := object.(*corev1.Pod); ok {
		by = cmp.Or(strings.Replace(controllerOf(pod), "/", " ", 1), by)
	}
	for _, use := range uses {
		use.By, use.namespace = by, cmp.Or(use.namespace, object.GetNamespace())
	}
	return uses
}

func podUses(spec *corev1.PodSpec, named bool) (uses []*Use) {
	for _, container := range slices.Concat(spec.Containers, spec.InitContainers) {
		var mounted PodSpec
		mounted.addMounts(spec.Volumes, &container, nil)
		for _, mount := range mounted.Mounts {
			uses = append(uses, &Use{Secret: mount.Secret, Keys: mount.Keys})
		}
		for _, variable := range container.Env {
			if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil {
				uses = append(uses, &Use{Secret: from.SecretKeyRef.Name, Keys: []string{from.SecretKeyRef.Key}})
			}
		}
		for _, from := range container.EnvFrom {
			if from.SecretRef != nil {
				uses = append(uses, &Use{Secret: from.SecretRef.Name})
			}
		}
		for _, setting := range settingsOf(&container) {
			if named && secretSetting.MatchString(setting.Name) && !path.IsAbs(setting.value) {
				uses = append(uses, &Use{Secret: path.Base(setting.value)})
			}
		}
	}
	return uses
}

// secretSetting matches the flags and variables that may name a Secret to read through the API.
var secretSetting = regexp.MustCompile(`(?i)secret|cert|tls|ssl`)

func ingressUses(ingress *networkingv1.Ingress) (uses []*Use) {
	for _, tls := range ingress.Spec.TLS {
		uses = append(uses, &Use{Secret: tls.SecretName, Keys: keyPair})
	}
	route := func(backend *networkingv1.IngressBackend) {
		if backend != nil && backend.Service != nil {
			port := backend.Service.Port
			uses = append(uses, &Use{Service: backend.Service.Name, Port: cmp.Or(port.Name, strconv.Itoa(int(port.Number)))})
		}
	}
	route(ingress.Spec.DefaultBackend)
	for _, rule := range ingress.Spec.Rules {
		if rule.HTTP != nil {
			for _, path := range rule.HTTP.Paths {
				route(&path.Backend)
			}
		}
	}
	return uses
}

const gatewayGroup = "gateway.networking.k8s.io"

// noteGatewayAPI remembers the resources that refer to certificates and Services.
func (s *Snapshot) noteGatewayAPI(crd *apiextensionsv1.CustomResourceDefinition) {
	i := slices.IndexFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return v.Served })
	if plural := crd.Spec.Names.Plural; crd.Spec.Group == gatewayGroup && i >= 0 && (plural == "gateways" || strings.HasSuffix(plural, "routes")) {
		s.gatewayAPI = append(s.gatewayAPI, schema.GroupVersionResource{Group: gatewayGroup, Version: crd.Spec.Versions[i].Name, Resource: plural})
	}
}

// gatewayUses reads a Gateway or a route, which may refer to other namespaces.
func gatewayUses(object *unstructured.Unstructured) (uses []*Use) {
	type reference struct {
		Namespace, Name string
		Port            int
	}
	var spec struct {
		Listeners []struct {
			TLS struct{ CertificateRefs []reference }
		}
		Rules []struct{ BackendRefs []reference }
	}
	data, _ := json.Marshal(object.Object["spec"]) // It was decoded from JSON.
	if object.GroupVersionKind().Group != gatewayGroup || json.Unmarshal(data, &spec) != nil {
		return nil
	}
	for _, listener := range spec.Listeners {
		for _, ref := range listener.TLS.CertificateRefs {
			uses = append(uses, &Use{Secret: ref.Name, Keys: keyPair, namespace: ref.Namespace})
		}
	}
	for _, rule := range spec.Rules {
		for _, ref := range rule.BackendRefs {
			uses = append(uses, &Use{Service: ref.Name, Port: strconv.Itoa(ref.Port), namespace: ref.Namespace})
		}
	}
	return uses
}

func (s *Snapshot) addUses(uses []*Use) {
	for _, use := range uses {
		s.within(use.namespace, func(n *Namespace) { n.Uses = append(n.Uses, use) })
	}
}

// relevantUses lists, once each and in order, those of the Secrets and Services that
// were read.
func (n *Namespace) relevantUses() []*Use {
	uses := Filter(n.Uses, func(u *Use) bool { return n.Secret(u.Secret) != nil || n.Service(u.Service) != nil })
	compare := func(a, b *Use) int {
		return slices.Compare(append([]string{a.By, a.Secret, a.Service, a.Port}, a.Keys...), append([]string{b.By, b.Secret, b.Service, b.Port}, b.Keys...))
	}
	slices.SortFunc(uses, compare)
	return slices.CompactFunc(uses, func(a, b *Use) bool { return compare(a, b) == 0 })
}
