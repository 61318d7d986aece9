// Package collect fills a Snapshot: from the objects of manifests, or by reading a
// cluster. It keeps of each object only what the Snapshot allows.
package collect

import (
	"cmp"
	"path"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
)

// Builder is a Snapshot that readers and probes are filling in, side by side.
type Builder struct {
	*snapshot.Snapshot
	mu sync.Mutex
	// gatewayAPI lists those of its resources that the cluster serves.
	gatewayAPI []schema.GroupVersionResource
	// crds lists the resources of all CRDs.
	crds []schema.GroupResource
}

// NewBuilder starts a Snapshot of the present moment.
func NewBuilder() *Builder { return &Builder{Snapshot: &snapshot.Snapshot{Taken: time.Now().UTC()}} }

// Add keeps what a diagnosis needs of an object, and ignores kinds that have no
// bearing on hooks. Objects are typed, but for a cert-manager Certificate. The
// source is nil for an object of a cluster. Call [Builder.Finish] after the
// last one.
func (s *Builder) Add(object metav1.Object, source *snapshot.Source) {
	if source == nil {
		s.addUses(usesOf(object))
	}
	switch o := object.(type) {
	case *policyv1.PodDisruptionBudget:
		s.within(o.Namespace, func(n *snapshot.Namespace) {
			lists.Insert(&n.Budgets, &snapshot.Budget{Meta: snapshot.Meta{Namespace: o.Namespace, Name: o.Name}, Selector: o.Spec.Selector, Allowed: o.Status.DisruptionsAllowed})
		})
	case *admissionv1.ValidatingWebhookConfiguration:
		s.addHooks(admissionHooks(snapshot.Validating, o, source, o.Webhooks))
	case *admissionv1.MutatingWebhookConfiguration:
		s.addHooks(admissionHooks(snapshot.Mutating, o, source, lists.Map(o.Webhooks, AsValidating)))
	case *apiregistrationv1.APIService:
		s.addHooks(aggregatedHooks(o, source))
	case *apiextensionsv1.CustomResourceDefinition:
		s.addHooks(conversionHooks(o, source))
		s.update(func() {
			s.Platform.CertManager = s.Platform.CertManager || o.Spec.Group == CertificateKind.Group && o.Spec.Names.Kind == CertificateKind.Kind
			s.Platform.OpenShift = s.Platform.OpenShift || o.Name == "servicecas.operator.openshift.io"
			s.noteGatewayAPI(o)
			s.crds = append(s.crds, schema.GroupResource{Group: o.Spec.Group, Resource: o.Spec.Names.Plural})
		})
	case *corev1.Namespace:
		s.within(o.Name, func(n *snapshot.Namespace) {
			n.Labels = labels.Merge(o.Labels, labels.Set{corev1.LabelMetadataName: o.Name})
		})
	case *corev1.Service:
		s.addService(serviceOf(o, source))
	case *corev1.Secret:
		s.addSecret(secretOf(o, source))
	case *corev1.Pod:
		s.addPod(podOf(o))
	case *networkingv1.NetworkPolicy:
		if len(o.Spec.PolicyTypes) == 0 || slices.Contains(o.Spec.PolicyTypes, networkingv1.PolicyTypeIngress) {
			s.within(o.Namespace, func(n *snapshot.Namespace) {
				lists.Insert(&n.Policies, &snapshot.Policy{Meta: metaOf(o, source), PodSelector: o.Spec.PodSelector, Ingress: o.Spec.Ingress})
			})
		}
	case *unstructured.Unstructured:
		var certificate Certificate
		if o.GroupVersionKind().GroupKind() == CertificateKind.GroupKind() && runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &certificate) == nil {
			s.AddCertificate(&certificate, source)
		}
	default:
		if workload := workloadOf(object); workload != nil {
			s.addWorkload(workload)
		}
	}
}

// Narrow makes bystanders of the hooks that the names do not mean, unless there
// are no names. Those that mean no hook go to NotFound, unless exists knows an
// object of that name.
func (s *Builder) Narrow(names []string, exists func(name string) bool) {
	// kubectl prints objects as KIND/NAME, and an error gives the webhook's own name.
	means := func(name string, h *snapshot.Hook) bool {
		return !h.Bystander && (path.Base(name) == h.Object || path.Base(name) == h.Name)
	}
	s.NotFound = lists.Filter(names, func(name string) bool {
		return !exists(path.Base(name)) && !slices.ContainsFunc(s.Hooks, func(h *snapshot.Hook) bool { return means(name, h) })
	})
	for _, hook := range s.Hooks {
		if len(names) > 0 {
			hook.Bystander = !slices.ContainsFunc(names, func(name string) bool { return means(name, hook) })
		}
	}
}

// Finish puts the hooks in order, links each pod spec to the Secrets that it
// names, and drops the bystanders and uses that share nothing with the rest.
func (s *Builder) Finish() {
	s.Hooks = slices.DeleteFunc(s.Hooks, func(h *snapshot.Hook) bool {
		return h.Bystander && (h.Service == nil || s.Namespace(h.Service.Namespace).Service(h.Service.Name) == nil)
	})
	for _, hook := range s.Hooks {
		if hook.Admission != nil {
			hook.Admission.Expressions = nil
		}
	}
	slices.SortStableFunc(s.Hooks, backend.CompareHooks)
	s.noteResources()
	for _, hook := range s.Hooks {
		in, name, _ := strings.Cut(hook.Meta.Annotations[snapshot.InjectFromSecret], "/")
		if secret := s.Namespace(in).Secret(name); secret != nil && !secret.Absent {
			secret.RefusesInjection = secret.Annotations[snapshot.AllowInjection] != "true"
		}
	}
	for _, namespace := range s.Namespaces {
		secrets := map[string]bool{}
		for _, secret := range namespace.Secrets {
			secrets[secret.Name] = true
		}
		uses := relevantUses(namespace)
		// A value that only looked like NAMESPACE/NAME may be private.
		if reflect.DeepEqual(namespace, &snapshot.Namespace{Name: namespace.Name, Uses: namespace.Uses}) && len(namespace.Uses) > 0 {
			delete(s.Namespaces, namespace.Name)
		}
		namespace.Uses = uses
		link := func(spec *snapshot.PodSpec) {
			for _, word := range spec.Words {
				name := strings.TrimPrefix(word, namespace.Name+"/")
				if secrets[name] && !slices.Contains(spec.Mentions, name) {
					spec.Mentions = append(spec.Mentions, name)
				}
			}
			spec.Words = nil
		}
		for _, workload := range namespace.Workloads {
			link(&workload.Template)
		}
		for _, pod := range namespace.Pods {
			link(&pod.Spec)
		}
	}
}

// noteResources keeps the resources of the API groups that CRDs define and rules name.
func (s *Builder) noteResources() {
	named, aggregated := sets.New[string](), sets.New[string]()
	for _, hook := range s.Hooks {
		if hook.API != nil {
			aggregated.Insert(hook.API.Group)
		} else if hook.Admission != nil {
			for _, rule := range hook.Admission.Rules {
				named.Insert(rule.APIGroups...)
			}
		}
	}
	s.Resources = map[string][]string{}
	for _, crd := range s.crds {
		if named.Has(crd.Group) && !aggregated.Has(crd.Group) {
			s.Resources[crd.Group] = append(s.Resources[crd.Group], crd.Resource)
		}
	}
	for _, resources := range s.Resources {
		slices.Sort(resources)
	}
}

func (s *Builder) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

// within runs f alone, on a namespace that it creates if need be.
func (s *Builder) within(name string, f func(*snapshot.Namespace)) {
	s.update(func() {
		if s.Namespaces == nil {
			s.Namespaces = map[string]*snapshot.Namespace{}
		}
		s.Namespaces[name] = s.Namespace(name)
		f(s.Namespaces[name])
	})
}

func (s *Builder) addHooks(hooks []*snapshot.Hook) {
	s.update(func() { s.Hooks = append(s.Hooks, hooks...) })
}

func (s *Builder) addService(service *snapshot.Service) (kept *snapshot.Service) {
	s.within(service.Namespace, func(n *snapshot.Namespace) { kept = lists.Insert(&n.Services, service) })
	return kept
}

func (s *Builder) addSecret(secret *snapshot.Secret) {
	s.within(secret.Namespace, func(n *snapshot.Namespace) { lists.Insert(&n.Secrets, secret) })
}

func (s *Builder) addPod(pod *snapshot.Pod) (kept *snapshot.Pod) {
	s.within(pod.Namespace, func(n *snapshot.Namespace) { kept = lists.Insert(&n.Pods, pod) })
	return kept
}

func (s *Builder) addWorkload(workload *snapshot.Workload) {
	s.within(workload.Namespace, func(n *snapshot.Namespace) { lists.Insert(&n.Workloads, workload) })
}

func serviceOf(service *corev1.Service, source *snapshot.Source) *snapshot.Service {
	kept := &snapshot.Service{
		Meta:            metaOf(service, source),
		Owner:           ownerOf(service),
		ClusterIP:       service.Spec.ClusterIP,
		ExternalName:    service.Spec.ExternalName,
		Selector:        service.Spec.Selector,
		PublishNotReady: service.Spec.PublishNotReadyAddresses,
	}
	for _, port := range service.Spec.Ports {
		if port.TargetPort == (intstr.IntOrString{}) {
			port.TargetPort = intstr.FromInt32(port.Port)
		}
		kept.Ports = append(kept.Ports, corev1.ServicePort{
			Name: port.Name, Protocol: cmp.Or(port.Protocol, corev1.ProtocolTCP), Port: port.Port, TargetPort: port.TargetPort,
		})
	}
	return kept
}

// Record adds a handshake to a pod. It may be called from several goroutines.
func (s *Builder) Record(pod *snapshot.Pod, handshake snapshot.Handshake) {
	s.update(func() {
		pod.Handshakes = append(slices.Clone(pod.Handshakes), handshake)
		slices.SortFunc(pod.Handshakes, func(a, b snapshot.Handshake) int {
			return cmp.Or(cmp.Compare(a.Port, b.Port), cmp.Compare(a.ServerName, b.ServerName))
		})
	})
}

// MarkLeaving notes that a pod began to leave after it was read. It may be called
// from several goroutines.
func (s *Builder) MarkLeaving(pod *snapshot.Pod) { s.update(func() { pod.Leaving = true }) }
