package snapshot

import (
	"path"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
)

// issuanceKind is cert-manager's Certificate.
var issuanceKind = schema.GroupVersionKind{Group: "cert-manager.io", Version: "v1", Kind: "Certificate"}

// Add keeps what a diagnosis needs of an object, and ignores kinds that have no
// bearing on hooks. Objects are typed, but for a cert-manager Certificate. The
// source is nil for an object of a cluster. Call [Snapshot.Settle] after the
// last one.
func (s *Snapshot) Add(object metav1.Object, source *Source) {
	if source == nil {
		s.addUses(usesOf(object))
	}
	switch o := object.(type) {
	case *policyv1.PodDisruptionBudget:
		s.within(o.Namespace, func(n *Namespace) {
			insert(&n.Budgets, &Budget{Meta: Meta{Namespace: o.Namespace, Name: o.Name}, Selector: o.Spec.Selector, Allowed: o.Status.DisruptionsAllowed})
		})
	case *admissionv1.ValidatingWebhookConfiguration:
		s.addHooks(admissionHooks(Validating, o, source, o.Webhooks))
	case *admissionv1.MutatingWebhookConfiguration:
		s.addHooks(admissionHooks(Mutating, o, source, asValidating(o.Webhooks)))
	case *apiregistrationv1.APIService:
		s.addHooks(aggregatedHooks(o, source))
	case *apiextensionsv1.CustomResourceDefinition:
		s.addHooks(conversionHooks(o, source))
		s.update(func() {
			s.Platform.CertManager = s.Platform.CertManager || o.Spec.Group == issuanceKind.Group && o.Spec.Names.Kind == issuanceKind.Kind
			s.Platform.OpenShift = s.Platform.OpenShift || o.Name == "servicecas.operator.openshift.io"
			s.noteGatewayAPI(o)
		})
	case *corev1.Namespace:
		s.within(o.Name, func(n *Namespace) { n.Labels = labels.Merge(o.Labels, labels.Set{corev1.LabelMetadataName: o.Name}) })
	case *corev1.Service:
		s.addService(serviceOf(o, source))
	case *corev1.Secret:
		s.addSecret(secretOf(o, source))
	case *corev1.Pod:
		s.addPod(podOf(o, source))
	case *networkingv1.NetworkPolicy:
		if len(o.Spec.PolicyTypes) == 0 || slices.Contains(o.Spec.PolicyTypes, networkingv1.PolicyTypeIngress) {
			s.within(o.Namespace, func(n *Namespace) {
				insert(&n.Policies, &Policy{Meta: metaOf(o, source), PodSelector: o.Spec.PodSelector, Ingress: o.Spec.Ingress})
			})
		}
	case *unstructured.Unstructured:
		if o.GroupVersionKind().GroupKind() == issuanceKind.GroupKind() {
			s.within(o.GetNamespace(), func(n *Namespace) { insert(&n.Issuances, issuanceOf(o, source)) })
		}
	default:
		if workload := workloadOf(object, source); workload != nil {
			s.addWorkload(workload)
		}
	}
}

func workloadOf(object metav1.Object, source *Source) *Workload {
	switch o := object.(type) {
	case *appsv1.Deployment:
		return deploymentOf(o, source)
	case *appsv1.StatefulSet:
		return statefulSetOf(o, source)
	case *appsv1.DaemonSet:
		return daemonSetOf(o, source)
	case *batchv1.Job:
		job := newWorkload("Job", o, source, o.Spec.Selector, &o.Spec.Template)
		if o.Status.StartTime != nil {
			job.Replicas = o.Status.Active
		}
		return job
	}
	return nil
}

func issuanceOf(object *unstructured.Unstructured, source *Source) *Issuance {
	issuance := &Issuance{Meta: metaOf(object, source), Owner: ownerOf(object)}
	renewal, _, _ := unstructured.NestedString(object.Object, "status", "renewalTime")
	issuance.Renewal, _ = time.Parse(time.RFC3339, renewal) // It is absent until the first issue.
	issuance.Secret, _, _ = unstructured.NestedString(object.Object, "spec", "secretName")
	issuance.DNSNames, _, _ = unstructured.NestedStringSlice(object.Object, "spec", "dnsNames")
	conditions, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions")
	for _, condition := range conditions {
		if fields, ok := condition.(map[string]any); ok && fields["type"] == "Ready" && fields["status"] == "False" {
			issuance.NotReady, _ = fields["reason"].(string)
		}
	}
	return issuance
}

// Narrow makes bystanders of the hooks that the names do not mean, unless there
// are no names. Those that mean no hook go to NotFound, unless exists knows an
// object of that name.
func (s *Snapshot) Narrow(names []string, exists func(name string) bool) {
	// kubectl prints objects as KIND/NAME, and an error gives the webhook's own name.
	means := func(name string, h *Hook) bool {
		return !h.Bystander && (path.Base(name) == h.Object || path.Base(name) == h.Name)
	}
	s.NotFound = Filter(names, func(name string) bool {
		return !exists(path.Base(name)) && !slices.ContainsFunc(s.Hooks, func(h *Hook) bool { return means(name, h) })
	})
	for _, hook := range s.Hooks {
		if len(names) > 0 {
			hook.Bystander = !slices.ContainsFunc(names, func(name string) bool { return means(name, hook) })
		}
	}
}

// Settle puts the hooks in order, links each pod spec to the Secrets that it
// names, and drops the bystanders and uses that share nothing with the rest.
func (s *Snapshot) Settle() {
	s.Hooks = slices.DeleteFunc(s.Hooks, func(h *Hook) bool {
		return h.Bystander && (h.Service == nil || s.Namespace(h.Service.Namespace).Service(h.Service.Name) == nil)
	})
	slices.SortStableFunc(s.Hooks, compareHooks)
	for _, namespace := range s.Namespaces {
		secrets := map[string]bool{}
		for _, secret := range namespace.Secrets {
			secrets[secret.Name] = true
		}
		namespace.Uses = namespace.relevantUses()
		link := func(spec *PodSpec) {
			for _, word := range spec.words {
				name := strings.TrimPrefix(word, namespace.Name+"/")
				if secrets[name] && !slices.Contains(spec.Mentions, name) {
					spec.Mentions = append(spec.Mentions, name)
				}
			}
		}
		for _, workload := range namespace.Workloads {
			link(&workload.Template)
		}
		for _, pod := range namespace.Pods {
			link(&pod.Spec)
		}
	}
}

func (s *Snapshot) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

// within runs f alone, on a namespace that it creates if need be.
func (s *Snapshot) within(name string, f func(*Namespace)) {
	s.update(func() {
		if s.Namespaces == nil {
			s.Namespaces = map[string]*Namespace{}
		}
		s.Namespaces[name] = s.Namespace(name)
		f(s.Namespaces[name])
	})
}

func (s *Snapshot) addHooks(hooks []*Hook) { s.update(func() { s.Hooks = append(s.Hooks, hooks...) }) }

func (s *Snapshot) addService(service *Service) (kept *Service) {
	s.within(service.Namespace, func(n *Namespace) { kept = insert(&n.Services, service) })
	return kept
}

func (s *Snapshot) addSecret(secret *Secret) {
	s.within(secret.Namespace, func(n *Namespace) { insert(&n.Secrets, secret) })
}

func (s *Snapshot) addPod(pod *Pod) (kept *Pod) {
	s.within(pod.Namespace, func(n *Namespace) { kept = insert(&n.Pods, pod) })
	return kept
}

func (s *Snapshot) addWorkload(workload *Workload) {
	s.within(workload.Namespace, func(n *Namespace) { insert(&n.Workloads, workload) })
}
