package collect

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/url"
	"regexp"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/utils/ptr"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/prose"
)

// The API server's own defaults.
const (
	defaultPort       = 443
	admissionTimeout  = 10
	conversionTimeout = 30
	discoveryTimeout  = 5
)

func newHook(kind snapshot.HookKind, object metav1.Object, source *snapshot.Source, name string, client admissionv1.WebhookClientConfig) *snapshot.Hook {
	hook := &snapshot.Hook{
		HookRef:  snapshot.HookRef{Kind: kind, Object: object.GetName(), Name: name},
		Meta:     metaOf(object, source),
		CABundle: bundleOf(client.CABundle),
		Owner:    ownerOf(object),
	}
	hook.Managers, hook.Injector = managersOf(object, "caBundle", "sideEffects", "group")
	hook.Meta.Namespace = ""
	if service := client.Service; service != nil {
		hook.Service = &snapshot.ServiceRef{Namespace: service.Namespace, Name: service.Name, Port: ptr.Deref(service.Port, defaultPort)}
		hook.Path = ptr.Deref(service.Path, "")
	} else if address, err := url.Parse(ptr.Deref(client.URL, "")); err == nil {
		// Credentials and a query are left behind.
		hook.URL, hook.Path = address.Scheme+"://"+address.Host, address.Path
	}
	return hook
}

func admissionHooks(kind snapshot.HookKind, object metav1.Object, source *snapshot.Source, webhooks []admissionv1.ValidatingWebhook) []*snapshot.Hook {
	var hooks []*snapshot.Hook
	for _, webhook := range webhooks {
		hook := newHook(kind, object, source, webhook.Name, webhook.ClientConfig)
		hook.TimeoutSeconds = ptr.Deref(webhook.TimeoutSeconds, admissionTimeout)
		hook.ReviewVersions = webhook.AdmissionReviewVersions
		effects := ptr.Deref(webhook.SideEffects, admissionv1.SideEffectClassUnknown)
		hook.Admission = &snapshot.Admission{
			FailOpen:          ptr.Deref(webhook.FailurePolicy, admissionv1.Fail) == admissionv1.Ignore,
			SideEffects:       effects != admissionv1.SideEffectClassNone && effects != admissionv1.SideEffectClassNoneOnDryRun,
			Rules:             webhook.Rules,
			NamespaceSelector: unlessEmpty(webhook.NamespaceSelector),
			ObjectSelector:    unlessEmpty(webhook.ObjectSelector),
			Peers:             len(webhooks) - 1,
		}
		for _, condition := range webhook.MatchConditions {
			hook.Admission.MatchConditions = append(hook.Admission.MatchConditions, condition.Name)
			hook.Admission.Expressions = append(hook.Admission.Expressions, condition.Expression)
		}
		hooks = append(hooks, hook)
	}
	return hooks
}

func unlessEmpty(selector *metav1.LabelSelector) *metav1.LabelSelector {
	if selector == nil || len(selector.MatchLabels)+len(selector.MatchExpressions) == 0 {
		return nil
	}
	return selector
}

// AsValidating drops the one field in which the two kinds of webhook differ.
func AsValidating(m admissionv1.MutatingWebhook) admissionv1.ValidatingWebhook {
	return admissionv1.ValidatingWebhook{
		Name: m.Name, ClientConfig: m.ClientConfig, Rules: m.Rules, FailurePolicy: m.FailurePolicy, MatchPolicy: m.MatchPolicy,
		NamespaceSelector: m.NamespaceSelector, ObjectSelector: m.ObjectSelector, SideEffects: m.SideEffects,
		TimeoutSeconds: m.TimeoutSeconds, AdmissionReviewVersions: m.AdmissionReviewVersions, MatchConditions: m.MatchConditions,
	}
}

func conversionHooks(crd *apiextensionsv1.CustomResourceDefinition, source *snapshot.Source) []*snapshot.Hook {
	conversion := crd.Spec.Conversion
	if conversion == nil || conversion.Strategy != apiextensionsv1.WebhookConverter ||
		conversion.Webhook == nil || conversion.Webhook.ClientConfig == nil {
		return nil
	}
	client := conversion.Webhook.ClientConfig
	hook := newHook(snapshot.Conversion, crd, source, crd.Name, admissionv1.WebhookClientConfig{
		URL: client.URL, Service: (*admissionv1.ServiceReference)(client.Service), CABundle: client.CABundle,
	})
	hook.TimeoutSeconds = conversionTimeout
	hook.ReviewVersions = conversion.Webhook.ConversionReviewVersions
	hook.CRD = &snapshot.CRD{
		Group:          crd.Spec.Group,
		Kind:           crd.Spec.Names.Kind,
		Plural:         crd.Spec.Names.Plural,
		Namespaced:     crd.Spec.Scope != apiextensionsv1.ClusterScoped,
		StoredVersions: crd.Status.StoredVersions,
	}
	for _, version := range crd.Spec.Versions {
		hook.CRD.Versions = append(hook.CRD.Versions, snapshot.CRDVersion{
			Name: version.Name, Served: version.Served, Storage: version.Storage, Schema: digestSchema(version.Schema),
		})
	}
	return []*snapshot.Hook{hook}
}

func digestSchema(schema *apiextensionsv1.CustomResourceValidation) string {
	schema = schema.DeepCopy()
	if schema != nil {
		dropDescriptions(schema.OpenAPIV3Schema)
	}
	encoded, _ := json.Marshal(schema) // It was decoded from JSON.
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:8])
}

func dropDescriptions(schema *apiextensionsv1.JSONSchemaProps) {
	if schema == nil {
		return
	}
	schema.Description = ""
	for name, property := range schema.Properties {
		dropDescriptions(&property)
		schema.Properties[name] = property
	}
	if schema.Items != nil {
		dropDescriptions(schema.Items.Schema)
	}
	if schema.AdditionalProperties != nil {
		dropDescriptions(schema.AdditionalProperties.Schema)
	}
}

// responseBody is the tail of an aggregator's message that quotes the backend.
var responseBody = regexp.MustCompile(`(?s)(bad status from \S+ \d+).*`)

func aggregatedHooks(api *apiregistrationv1.APIService, source *snapshot.Source) []*snapshot.Hook {
	service := api.Spec.Service
	if service == nil {
		return nil
	}
	hook := newHook(snapshot.Aggregated, api, source, api.Name, admissionv1.WebhookClientConfig{
		Service:  &admissionv1.ServiceReference{Namespace: service.Namespace, Name: service.Name, Port: service.Port},
		CABundle: api.Spec.CABundle,
	})
	hook.TimeoutSeconds = discoveryTimeout
	hook.Path = "/apis/" + api.Spec.Group + "/" + api.Spec.Version
	hook.API = &snapshot.API{Group: api.Spec.Group, Version: api.Spec.Version, SkipVerify: api.Spec.InsecureSkipTLSVerify}
	for _, condition := range api.Status.Conditions {
		if condition.Type == apiregistrationv1.Available && condition.Status == apiregistrationv1.ConditionFalse {
			hook.API.Unavailable = prose.Clip(responseBody.ReplaceAllString(cmp.Or(condition.Message, condition.Reason), "$1"))
		}
	}
	return []*snapshot.Hook{hook}
}
