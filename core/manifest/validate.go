package manifest

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/utils/ptr"

	"github.com/tenterhook/tenterhook/core/internal/collect"
)

// The API server's own validation is in k8s.io/kubernetes, which cannot be imported.
// These are its rules for the fields that people write by hand.

// reasons are those for which the API server refuses a hook. They quote no value.
type reasons []string

func (r *reasons) require(holds bool, format string, args ...any) {
	if !holds {
		*r = append(*r, fmt.Sprintf(format, args...))
	}
}

// validate says why the API server would refuse the hook at an index of a registration.
// It leaves alone v1beta1, which had looser rules.
func validate(registration metav1.Object, i int) []string {
	if typed, ok := registration.(interface {
		GroupVersionKind() schema.GroupVersionKind
	}); ok && typed.GroupVersionKind().Version == "v1beta1" {
		return nil
	}
	var r reasons
	switch o := registration.(type) {
	case *admissionv1.ValidatingWebhookConfiguration:
		r.require(!slices.ContainsFunc(o.Webhooks[:i], func(w admissionv1.ValidatingWebhook) bool { return w.Name == o.Webhooks[i].Name }), duplicate)
		r.webhook(o.Webhooks[i])
	case *admissionv1.MutatingWebhookConfiguration:
		r.require(!slices.ContainsFunc(o.Webhooks[:i], func(w admissionv1.MutatingWebhook) bool { return w.Name == o.Webhooks[i].Name }), duplicate)
		r.webhook(collect.AsValidating(o.Webhooks[i]))
	case *apiextensionsv1.CustomResourceDefinition:
		client := o.Spec.Conversion.Webhook.ClientConfig
		r.client(client.URL, (*admissionv1.ServiceReference)(client.Service))
		r.reviewVersions("conversionReviewVersions", o.Spec.Conversion.Webhook.ConversionReviewVersions)
	case *apiregistrationv1.APIService:
		spec := &o.Spec
		r.client(nil, &admissionv1.ServiceReference{Namespace: spec.Service.Namespace, Name: spec.Service.Name, Port: spec.Service.Port})
		r.require(o.Name == spec.Version+"."+spec.Group, "metadata.name must be VERSION.GROUP")
		r.require(spec.GroupPriorityMinimum > 0 && spec.GroupPriorityMinimum <= 20000, "groupPriorityMinimum must be from 1 to 20000")
		r.require(spec.VersionPriority > 0 && spec.VersionPriority <= 1000, "versionPriority must be from 1 to 1000")
		r.require(!spec.InsecureSkipTLSVerify || len(spec.CABundle) == 0, "caBundle must be empty with insecureSkipTLSVerify")
	}
	return r
}

// completeConversion gives an empty clientConfig to a CRD that asks for a webhook and has
// none, so that there is a hook to refuse.
func completeConversion(o metav1.Object) {
	if crd, ok := o.(*apiextensionsv1.CustomResourceDefinition); ok && crd.Spec.Conversion != nil {
		conversion := crd.Spec.Conversion
		conversion.Webhook = cmp.Or(conversion.Webhook, &apiextensionsv1.WebhookConversion{})
		conversion.Webhook.ClientConfig = cmp.Or(conversion.Webhook.ClientConfig, &apiextensionsv1.WebhookClientConfig{})
	}
}

const duplicate = "name must differ from those of the configuration's other webhooks"

func (r *reasons) webhook(w admissionv1.ValidatingWebhook) {
	r.require(len(validation.IsFullyQualifiedName(nil, rendered(w.Name))) == 0, "name must be a domain name of three or more parts")
	r.client(w.ClientConfig.URL, w.ClientConfig.Service)
	r.reviewVersions("admissionReviewVersions", w.AdmissionReviewVersions)
	oneOf(r, "sideEffects", ptr.Deref(w.SideEffects, ""), "None", "NoneOnDryRun")
	oneOf(r, "failurePolicy", ptr.Deref(w.FailurePolicy, "Fail"), "Fail", "Ignore")
	oneOf(r, "matchPolicy", ptr.Deref(w.MatchPolicy, "Exact"), "Exact", "Equivalent")
	timeout := ptr.Deref(w.TimeoutSeconds, 1)
	r.require(timeout >= 1 && timeout <= 30, "timeoutSeconds must be from 1 to 30")
	r.selector("namespaceSelector", w.NamespaceSelector)
	r.selector("objectSelector", w.ObjectSelector)
	for _, rule := range w.Rules {
		list(r, "apiGroups", rule.APIGroups)
		list(r, "apiVersions", rule.APIVersions)
		list(r, "operations", rule.Operations)
		r.require(len(rule.Resources) > 0 && !slices.Contains(rule.Resources, ""), "a rule must name its resources")
		oneOf(r, "a rule's scope", ptr.Deref(rule.Scope, "*"), "Cluster", "Namespaced", "*")
		for _, operation := range rule.Operations {
			oneOf(r, "a rule's operation", operation, "CREATE", "UPDATE", "DELETE", "CONNECT", "*")
		}
	}
	for _, condition := range w.MatchConditions {
		r.require(len(validation.IsQualifiedName(condition.Name)) == 0 && strings.TrimSpace(condition.Expression) != "",
			"a match condition must have an expression, and a name without spaces")
	}
}

func oneOf[T ~string](r *reasons, field string, value T, allowed ...T) {
	if !slices.Contains(allowed, value) {
		r.require(false, "%s must be one of %v", field, allowed)
	}
}

func list[T ~string](r *reasons, field string, values []T) {
	r.require(len(values) == 1 || len(values) > 1 && !slices.Contains(values, "*"), "a rule must list its %s, or have * alone", field)
}

func (r *reasons) selector(field string, selector *metav1.LabelSelector) {
	r.require(len(metavalidation.ValidateLabelSelector(selector, metavalidation.LabelSelectorValidationOptions{}, nil)) == 0, "%s must be a valid label selector", field)
}

func (r *reasons) reviewVersions(field string, versions []string) {
	r.require(slices.Contains(versions, "v1") || slices.Contains(versions, "v1beta1"), "%s must list v1 or v1beta1", field)
}

func (r *reasons) client(address *string, service *admissionv1.ServiceReference) {
	r.require((address == nil) != (service == nil), "clientConfig must have either a url or a service")
	if address != nil {
		u, err := url.Parse(*address)
		r.require(err == nil && u.Scheme == "https" && u.Host != "" && u.User == nil && cmp.Or(u.RawQuery, u.Fragment) == "",
			"url must begin with https://, and have no user, query or fragment")
	}
	if service == nil {
		return
	}
	r.require(service.Name != "" && service.Namespace != "", "service must have a name and a namespace")
	r.require(len(validation.IsValidPortNum(int(ptr.Deref(service.Port, 1)))) == 0, "service.port must be from 1 to 65535")
	if path := ptr.Deref(service.Path, ""); path != "" && path != "/" {
		segments := strings.Split(strings.TrimSuffix(path, "/"), "/")
		r.require(segments[0] == "" && !slices.ContainsFunc(segments[1:], func(s string) bool { return len(validation.IsDNS1123Subdomain(s)) > 0 }),
			"service.path must begin with /, and have only lower-case letters, digits, - and . between its slashes")
	}
}
