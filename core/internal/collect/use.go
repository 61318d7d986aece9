package collect

import (
	"cmp"
	"encoding/json"
	"maps"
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

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/lists"
)

var keyPair = []string{corev1.TLSCertKey, corev1.TLSPrivateKeyKey}

// usesOf lists what an object of any kind depends on. Until [Builder.Finish], that
// includes every argument which may turn out to be a Secret's name.
func usesOf(object metav1.Object) []*snapshot.Use {
	var kind string
	var uses []*snapshot.Use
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
			uses = []*snapshot.Use{{Service: o.Name}}
		}
	case *corev1.Secret:
		if kind = "the copies of Secret"; slices.ContainsFunc(slices.Collect(maps.Keys(o.Annotations)), replication.MatchString) {
			uses = []*snapshot.Use{{Secret: o.Name}}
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
		use.By, use.Namespace = by, cmp.Or(use.Namespace, object.GetNamespace())
		if use.Namespace != object.GetNamespace() {
			use.By += " of namespace " + object.GetNamespace()
		}
	}
	return uses
}

func podUses(spec *corev1.PodSpec, named bool) (uses []*snapshot.Use) {
	for _, container := range slices.Concat(spec.Containers, spec.InitContainers) {
		var mounted snapshot.PodSpec
		addMounts(&mounted, spec.Volumes, &container, nil)
		for _, mount := range mounted.Mounts {
			uses = append(uses, &snapshot.Use{Secret: mount.Secret, Keys: mount.Keys})
		}
		for _, variable := range container.Env {
			if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil {
				uses = append(uses, &snapshot.Use{Secret: from.SecretKeyRef.Name, Keys: []string{from.SecretKeyRef.Key}})
			}
		}
		for _, from := range container.EnvFrom {
			if from.SecretRef != nil {
				uses = append(uses, &snapshot.Use{Secret: from.SecretRef.Name})
			}
		}
		for _, setting := range settingsOf(&container) {
			if match := serviceURL.FindStringSubmatch(setting.value); match != nil {
				uses = append(uses, &snapshot.Use{Service: match[1], Namespace: match[2], Port: cmp.Or(match[3], "443")})
			}
			if named {
				uses = append(uses, namedUses(setting.Name, setting.value)...)
			}
		}
	}
	return uses
}

var (
	secretSetting = regexp.MustCompile(`(?i)secret|cert|tls|ssl`)
	serviceURL    = regexp.MustCompile(`^https://([a-z0-9-]+)(?:\.([a-z0-9-]+)(?:\.svc[a-z0-9.-]*)?)?(?::(\d+))?(?:/|$)`)
	// replication matches the annotations by which a Secret is copied between namespaces.
	replication = regexp.MustCompile(`(?i)reflect|replicat|/sync$`)
)

// namedUses reads a flag, a variable or an annotation that may name a Secret to read
// through the API, as NAME or as NAMESPACE/NAME.
func namedUses(setting, value string) []*snapshot.Use {
	if !secretSetting.MatchString(setting) || path.IsAbs(value) {
		return nil
	}
	use := &snapshot.Use{Secret: path.Base(value)}
	if strings.Count(value, "/") == 1 {
		use.Namespace = path.Dir(value)
	}
	return []*snapshot.Use{use}
}

func ingressUses(ingress *networkingv1.Ingress) (uses []*snapshot.Use) {
	for key, value := range ingress.Annotations {
		uses = append(uses, namedUses(key, value)...)
	}
	for _, tls := range ingress.Spec.TLS {
		uses = append(uses, &snapshot.Use{Secret: tls.SecretName, Keys: keyPair})
	}
	route := func(backend *networkingv1.IngressBackend) {
		if backend != nil && backend.Service != nil {
			port := backend.Service.Port
			uses = append(uses, &snapshot.Use{Service: backend.Service.Name, Port: cmp.Or(port.Name, strconv.Itoa(int(port.Number)))})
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
func (s *Builder) noteGatewayAPI(crd *apiextensionsv1.CustomResourceDefinition) {
	i := slices.IndexFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return v.Served })
	if plural := crd.Spec.Names.Plural; crd.Spec.Group == gatewayGroup && i >= 0 && (plural == "gateways" || strings.HasSuffix(plural, "routes")) {
		s.gatewayAPI = append(s.gatewayAPI, schema.GroupVersionResource{Group: gatewayGroup, Version: crd.Spec.Versions[i].Name, Resource: plural})
	}
}

// gatewayUses reads a Gateway or a route, which may refer to other namespaces.
func gatewayUses(object *unstructured.Unstructured) (uses []*snapshot.Use) {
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
			uses = append(uses, &snapshot.Use{Secret: ref.Name, Keys: keyPair, Namespace: ref.Namespace})
		}
	}
	for _, rule := range spec.Rules {
		for _, ref := range rule.BackendRefs {
			uses = append(uses, &snapshot.Use{Service: ref.Name, Port: strconv.Itoa(ref.Port), Namespace: ref.Namespace})
		}
	}
	return uses
}

func (s *Builder) addUses(uses []*snapshot.Use) {
	for _, use := range uses {
		s.within(use.Namespace, func(n *snapshot.Namespace) { n.Uses = append(n.Uses, use) })
	}
}

// relevantUses lists, once each and in order, those of the Secrets and Services that
// were read.
func relevantUses(n *snapshot.Namespace) []*snapshot.Use {
	uses := lists.Filter(n.Uses, func(u *snapshot.Use) bool { return n.Secret(u.Secret) != nil || n.Service(u.Service) != nil })
	compare := func(a, b *snapshot.Use) int {
		return slices.Compare(append([]string{a.By, a.Secret, a.Service, a.Port}, a.Keys...), append([]string{b.By, b.Secret, b.Service, b.Port}, b.Keys...))
	}
	slices.SortFunc(uses, compare)
	return slices.CompactFunc(uses, func(a, b *snapshot.Use) bool { return compare(a, b) == 0 })
}
