package replay

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/sample"
)

// registrationMeta keeps an injection annotation only where it had no effect in
// the captured cluster either: here, no injector runs.
func (m *model) registrationMeta(hook *snapshot.Hook) metav1.ObjectMeta {
	var annotations []string
	f := m.factsOf(hook)
	broken := f != nil && f.BrokenInjection(hook) != ""
	if broken || !m.snap.Platform.CertManager {
		annotations = append(annotations, snapshot.InjectFromCertificate, snapshot.InjectFromSecret)
	}
	if broken || !m.snap.Platform.OpenShift {
		annotations = append(annotations, snapshot.OpenShiftInject, snapshot.OpenShiftInjectAlpha)
	}
	meta := metaOf(hook.Meta, annotations...)
	meta.Namespace, meta.Name = "", hook.Object
	return meta
}

// clientConfig never has a URL.
func clientConfig(hook *snapshot.Hook, certs *reissuer) (config admissionv1.WebhookClientConfig, err error) {
	config.Service = &admissionv1.ServiceReference{Namespace: hook.Service.Namespace, Name: hook.Service.Name, Port: new(hook.Service.Port)}
	if hook.Path != "" {
		config.Service.Path = new(hook.Path)
	}
	switch captured := hook.CABundle; {
	case captured.Blank:
		config.CABundle = []byte("\n")
	case captured.Stray && len(captured.Certs) == 0:
		config.CABundle = []byte("not captured")
	default:
		config.CABundle, err = certs.certPEM(captured.Certs)
	}
	return config, err
}

// registrations returns the webhook configurations, the CRDs with a converter and the APIServices.
func (m *model) registrations(certs *reissuer) ([]kube.Object, error) {
	// The order of a configuration's webhooks is not in the bundle, but the one
	// that the error names cannot have come after another that fails.
	rank := func(h *snapshot.Hook) int {
		if m.requestFor(h) != nil {
			return 0
		}
		return 1
	}
	hooks := slices.SortedStableFunc(slices.Values(m.snap.Hooks), func(a, b *snapshot.Hook) int { return rank(a) - rank(b) })

	var objects []kube.Object
	validating := map[string]*admissionv1.ValidatingWebhookConfiguration{}
	mutating := map[string]*admissionv1.MutatingWebhookConfiguration{}
	for _, hook := range hooks {
		config, err := clientConfig(hook, certs)
		if err != nil {
			return nil, err
		}
		switch hook.Kind {
		case snapshot.Validating:
			if validating[hook.Object] == nil {
				validating[hook.Object] = &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: m.registrationMeta(hook)}
				objects = append(objects, validating[hook.Object])
			}
			validating[hook.Object].Webhooks = append(validating[hook.Object].Webhooks, m.webhook(hook, config))
		case snapshot.Mutating:
			if mutating[hook.Object] == nil {
				mutating[hook.Object] = &admissionv1.MutatingWebhookConfiguration{ObjectMeta: m.registrationMeta(hook)}
				objects = append(objects, mutating[hook.Object])
			}
			w := m.webhook(hook, config)
			mutating[hook.Object].Webhooks = append(mutating[hook.Object].Webhooks, admissionv1.MutatingWebhook{
				Name: w.Name, ClientConfig: w.ClientConfig, Rules: w.Rules, FailurePolicy: w.FailurePolicy,
				NamespaceSelector: w.NamespaceSelector, ObjectSelector: w.ObjectSelector, SideEffects: w.SideEffects,
				TimeoutSeconds: w.TimeoutSeconds, AdmissionReviewVersions: w.AdmissionReviewVersions, MatchConditions: w.MatchConditions,
			})
		case snapshot.Conversion:
			objects = append(objects, m.converter(hook, hook.CRD, config))
		case snapshot.Aggregated:
			objects = append(objects, &apiregistrationv1.APIService{ObjectMeta: m.registrationMeta(hook), Spec: apiregistrationv1.APIServiceSpec{
				Service: &apiregistrationv1.ServiceReference{Namespace: hook.Service.Namespace, Name: hook.Service.Name, Port: config.Service.Port},
				Group:   hook.API.Group, Version: hook.API.Version, GroupPriorityMinimum: 100, VersionPriority: 100,
				CABundle: config.CABundle, InsecureSkipTLSVerify: hook.API.SkipVerify,
			}})
		}
	}
	return objects, nil
}

func reviewVersions(hook *snapshot.Hook) []string {
	if len(hook.ReviewVersions) == 0 {
		return []string{"v1"}
	}
	return slices.Clone(hook.ReviewVersions)
}

// sparesControllers is the likeliest purpose of a match condition, whose
// expression is not in the bundle.
const sparesControllers = `!request.userInfo.username.startsWith("system:serviceaccount:kube-system:")`

// webhook is called for the replay's own namespaces alone. A namespaceSelector
// does not hold for cluster-scoped objects, so its rules leave those out.
func (m *model) webhook(hook *snapshot.Hook, config admissionv1.WebhookClientConfig) admissionv1.ValidatingWebhook {
	w := admissionv1.ValidatingWebhook{
		Name: hook.Name, ClientConfig: config, TimeoutSeconds: new(hook.TimeoutSeconds), AdmissionReviewVersions: reviewVersions(hook),
		FailurePolicy: new(admissionv1.Fail), SideEffects: new(admissionv1.SideEffectClassNone),
		ObjectSelector: hook.Admission.ObjectSelector.DeepCopy(),
		NamespaceSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{
			Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: m.watchedBy(hook),
		}}},
	}
	if backend.FailsOpen(hook) {
		w.FailurePolicy = new(admissionv1.Ignore)
	}
	for _, rule := range hook.Admission.Rules {
		rule = *rule.DeepCopy()
		rule.Resources = lists.Filter(rule.Resources, func(resource string) bool { return !m.leavesOut(rule.APIGroups, resource) })
		if len(rule.Resources) > 0 && (rule.Scope == nil || *rule.Scope != admissionv1.ClusterScope) {
			rule.Scope = new(admissionv1.NamespacedScope)
			w.Rules = append(w.Rules, rule)
		}
	}
	for _, name := range hook.Admission.MatchConditions {
		w.MatchConditions = append(w.MatchConditions, admissionv1.MatchCondition{Name: name, Expression: m.expression(hook, name)})
	}
	return w
}

// leavesOut reports whether a resource is a custom one that no request needs. It gets no
// CRD, so a rule that named it would look misspelt, as it may only if it was.
func (m *model) leavesOut(groups []string, resource string) bool {
	resource, _, _ = strings.Cut(resource, "/")
	return resource != "*" && !slices.ContainsFunc(groups, func(group string) bool {
		has := m.snap.Resources[group]
		return !m.isCustom(group) || len(groups) == 1 && has != nil && !slices.Contains(has, resource) ||
			slices.ContainsFunc(m.requests, func(r *request) bool { return r.Group == group && r.Resource == resource })
	})
}

var failedCondition = regexp.MustCompile(`'\(match condition (\S+)\)' resulted in error: (?:no such key: ([\w./-]+))?`)

// expression stands in for that of a match condition, which is not in the bundle.
func (m *model) expression(hook *snapshot.Hook, condition string) string {
	if call := hook.Probes.Call; backend.CallFailed(call) {
		if match := failedCondition.FindStringSubmatch(call.Error); match != nil && match[1] == condition {
			return fmt.Sprintf(`object.metadata[%q] != ""`, match[2])
		}
	}
	if slices.ContainsFunc(m.standIns, func(s *standIn) bool { return m.blocks(hook, s) }) {
		return "true"
	}
	return sparesControllers
}

// blocks reports whether a hook is what keeps a stand-in from having pods.
func (m *model) blocks(hook *snapshot.Hook, s *standIn) bool {
	return s.state == refused && s.Blocked != nil && s.Blocked.Hook == hook.Name || s.state == noRootCA && slices.Contains(s.hooks, hook)
}

// watchedBy lists the replay's namespaces that a hook's own selector stands for.
func (m *model) watchedBy(hook *snapshot.Hook) []string {
	selects := func(name string, known map[string]string) bool {
		return backend.Matches(hook.Admission.NamespaceSelector, labels.Merge(labels.Set{corev1.LabelMetadataName: name}, known))
	}
	var names []string
	for _, n := range m.namespaces() {
		// The cluster's own components live in some namespaces that users also use.
		shared := strings.HasPrefix(n.Name, "kube-") || n.Name == "local-path-storage"
		if n.Name != m.sandbox && hasObjects(n) && !shared && selects(n.Name, n.Labels) {
			names = append(names, n.Name)
		}
	}
	for _, s := range m.standIns {
		if m.blocks(hook, s) {
			names = append(names, s.Namespace)
		}
	}
	for _, r := range m.requests {
		if r.hook == hook {
			names = append(names, r.Namespace)
		} else if r.hook.Admission != nil && r.Namespace == m.sandbox && selects(r.standsFor, sample.LabelsFor(r.hook.Admission.NamespaceSelector)) {
			names = append(names, m.sandbox)
		}
	}
	if len(names) == 0 {
		return []string{m.sandbox + "-none"}
	}
	return lists.Set(names)
}

// hasObjects tells a namespace with something to rebuild from one that a hook merely names.
func hasObjects(n *snapshot.Namespace) bool {
	return len(n.Workloads) > 0 ||
		slices.ContainsFunc(n.Services, func(s *snapshot.Service) bool { return !s.Absent }) ||
		slices.ContainsFunc(n.Secrets, func(s *snapshot.Secret) bool { return !s.Absent })
}

// definition returns a CRD whose schemas take anything, and differ where the
// captured ones did.
func definition(meta metav1.ObjectMeta, crd *snapshot.CRD) *apiextensionsv1.CustomResourceDefinition {
	meta.Name = crd.Plural + "." + crd.Group
	// Groups under k8s.io need this, and others ignore it.
	metav1.SetMetaDataAnnotation(&meta, apiextensionsv1.KubeAPIApprovedAnnotation, "unapproved, a stand-in")
	object := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: meta, Spec: apiextensionsv1.CustomResourceDefinitionSpec{
		Group: crd.Group, Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: crd.Kind, Plural: crd.Plural}, Scope: apiextensionsv1.ClusterScoped,
	}}
	if crd.Namespaced {
		object.Spec.Scope = apiextensionsv1.NamespaceScoped
	}
	for _, version := range crd.Versions {
		object.Spec.Versions = append(object.Spec.Versions, apiextensionsv1.CustomResourceDefinitionVersion{
			Name: version.Name, Served: version.Served, Storage: version.Storage,
			Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{
				Type: "object", Title: version.Schema, XPreserveUnknownFields: new(true),
			}},
		})
	}
	return object
}

func (m *model) converter(hook *snapshot.Hook, crd *snapshot.CRD, config admissionv1.WebhookClientConfig) *apiextensionsv1.CustomResourceDefinition {
	object := definition(m.registrationMeta(hook), crd)
	object.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{
		Strategy: apiextensionsv1.WebhookConverter,
		Webhook: &apiextensionsv1.WebhookConversion{
			ConversionReviewVersions: reviewVersions(hook),
			ClientConfig:             &apiextensionsv1.WebhookClientConfig{Service: (*apiextensionsv1.ServiceReference)(config.Service), CABundle: config.CABundle},
		},
	}
	return object
}

// storingIn returns a CRD as it was while it stored objects in a version.
func storingIn(crd *snapshot.CRD, version string) *snapshot.CRD {
	then := *crd
	then.Versions = slices.Clone(crd.Versions)
	if !hasVersion(crd, version) {
		then.Versions = append(then.Versions, snapshot.CRDVersion{Name: version, Schema: crd.Versions[0].Schema})
	}
	for i := range then.Versions {
		v := &then.Versions[i]
		v.Storage = v.Name == version
		v.Served = v.Served || v.Storage
	}
	return &then
}

// withVersion returns a CRD that serves one more version, and stores objects as before.
func withVersion(crd *snapshot.CRD, version string) *snapshot.CRD {
	return storingIn(storingIn(crd, version), backend.StorageVersion(crd))
}

func hasVersion(crd *snapshot.CRD, name string) bool {
	return slices.ContainsFunc(crd.Versions, func(v snapshot.CRDVersion) bool { return v.Name == name })
}

var droppedVersion = regexp.MustCompile(`invalid group/version: \S+/([a-z0-9]+)`)

// storedIn is a version in which an object must be stored for a read in another
// to need the converter.
func storedIn(hook *snapshot.Hook, read string) string {
	if call := hook.Probes.Call; backend.CallFailed(call) {
		if match := droppedVersion.FindStringSubmatch(call.Error); match != nil {
			return match[1]
		}
	}
	versions := append([]string{backend.StorageVersion(hook.CRD)}, hook.CRD.StoredVersions...)
	for _, version := range hook.CRD.Versions {
		versions = append(versions, version.Name)
	}
	others := lists.Filter(versions, func(v string) bool { return v != read && hasVersion(hook.CRD, v) })
	return cmp.Or(append(others, read)...)
}
