package manifest

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/tenterhook/tenterhook/core/internal/collect"
	"github.com/tenterhook/tenterhook/core/snapshot"
)

// object is one that bears on hooks, or whose name somebody may ask for.
type object struct {
	metav1.Object
	kind       string
	namespaced bool
	source     *snapshot.Source
	// refused holds, by the index of each hook, why OLM would not make it.
	refused map[int][]string
}

// knownKind says how to decode a kind.
type knownKind struct {
	empty      func() metav1.Object
	namespaced bool
}

func empty[T any, P interface {
	*T
	metav1.Object
}]() metav1.Object {
	return P(new(T))
}

// knownKinds holds the kinds that are decoded whole, in any version. Kinds that run
// pods are told by their contents.
var knownKinds = map[schema.GroupKind]knownKind{
	{Group: admissionv1.GroupName, Kind: string(snapshot.Validating)}:       {empty[admissionv1.ValidatingWebhookConfiguration], false},
	{Group: admissionv1.GroupName, Kind: string(snapshot.Mutating)}:         {empty[admissionv1.MutatingWebhookConfiguration], false},
	{Group: apiextensionsv1.GroupName, Kind: string(snapshot.Conversion)}:   {empty[apiextensionsv1.CustomResourceDefinition], false},
	{Group: apiregistrationv1.GroupName, Kind: string(snapshot.Aggregated)}: {empty[apiregistrationv1.APIService], false},

	{Kind: "Namespace"}:      {empty[corev1.Namespace], false},
	{Kind: "Service"}:        {empty[corev1.Service], true},
	{Kind: "Secret"}:         {empty[corev1.Secret], true},
	{Kind: "ServiceAccount"}: {empty[corev1.ServiceAccount], true},

	{Group: networkingv1.GroupName, Kind: "NetworkPolicy"}: {empty[networkingv1.NetworkPolicy], true},
	{Group: rbacv1.GroupName, Kind: "Role"}:                {empty[rbacv1.ClusterRole], true},
	{Group: rbacv1.GroupName, Kind: "ClusterRole"}:         {empty[rbacv1.ClusterRole], false},
	{Group: rbacv1.GroupName, Kind: "RoleBinding"}:         {empty[rbacv1.RoleBinding], true},
	{Group: rbacv1.GroupName, Kind: "ClusterRoleBinding"}:  {empty[rbacv1.RoleBinding], false},
	{Group: certManager, Kind: "Certificate"}:              {empty[collect.Certificate], true},
	{Group: certManager, Kind: "Issuer"}:                   {empty[issuer], true},
	{Group: certManager, Kind: "ClusterIssuer"}:            {empty[issuer], false},
	{Group: olmGroup, Kind: csvKind}:                       {empty[clusterServiceVersion], true},
}

// secretSource is an object that stands for Secrets whose values are elsewhere.
type secretSource struct {
	metav1.ObjectMeta
	secrets []string
	// owner is who makes them, if not the object itself.
	owner *snapshot.Owner
}

// collector gathers the objects of documents.
type collector struct {
	objects []object
	// seen counts all Kubernetes objects, of any kind.
	seen int
	// unread holds, by kind, the names of the objects that install others.
	unread         map[string][]string
	kustomizations kustomizations
	// each, if set, is given every object in place of the decoding.
	each func(*document, *yaml.Node, metav1.TypeMeta) error
}

// take adds what is at the root of a document, or is an item of a list. Whatever
// does not claim to be a Kubernetes object is another tool's, and is passed over.
func (c *collector) take(d *document, node *yaml.Node, implied metav1.TypeMeta) error {
	if node = resolved(node); node.Kind == yaml.SequenceNode {
		for _, item := range node.Content {
			if err := c.take(d, item, implied); err != nil {
				return err
			}
		}
		return nil
	}
	top := fields(node)
	// The items of a list that the API server wrote do not say what they are.
	if kind := textOf(top["kind"]); kind != "" || implied.Kind == "" {
		implied = metav1.TypeMeta{APIVersion: textOf(top["apiVersion"]), Kind: kind}
	}
	if c.each == nil && d.isKustomization(implied.APIVersion) {
		c.kustomizations.add(d.file, node)
	}
	if err := d.checkWhole(node, top, implied); err != nil || implied.APIVersion == "" || implied.Kind == "" {
		return err
	}
	if item, ok := strings.CutSuffix(implied.Kind, "List"); ok && top["items"] != nil {
		return c.take(d, top["items"], metav1.TypeMeta{APIVersion: implied.APIVersion, Kind: item})
	}
	c.seen++
	if c.each != nil {
		return c.each(d, node, implied)
	}
	if slices.Contains(installers[implied.GroupVersionKind().Group], implied.Kind) {
		c.unread[implied.Kind] = append(c.unread[implied.Kind], cmp.Or(textOf(find(node, "metadata", "name")), d.file))
	}
	decoded, namespaced, err := d.object(implied.GroupVersionKind(), node)
	if decoded == nil || err != nil {
		return err
	}
	if problem := checkNames(decoded, namespaced); problem != "" {
		return d.fault(node.Line, "the %s %s", implied.Kind, problem)
	}
	decoded.SetName(cmp.Or(decoded.GetName(), decoded.GetGenerateName()))
	line := node.Line
	if node.Style&yaml.FlowStyle == 0 && node.Anchor != "" && len(node.Content) > 0 {
		line = node.Content[0].Line
	}
	c.objects = append(c.objects, object{Object: decoded, kind: implied.Kind, namespaced: namespaced, source: &snapshot.Source{File: d.file, Line: d.before + line}})
	return nil
}

// checkNames says why the API server would refuse an object that others refer to,
// which would otherwise only seem to be missing.
func checkNames(o metav1.Object, namespaced bool) string {
	const form = " that Kubernetes would refuse; use lower-case letters, digits and -, and keep it short"
	var faults []string
	switch name := rendered(o.GetName()); o.(type) {
	case *corev1.Service:
		faults = validation.IsDNS1123Label(name)
	case *corev1.Secret:
		faults = validation.IsDNS1123Subdomain(name)
	}
	switch {
	case o.GetName()+o.GetGenerateName() == "":
		return "has no metadata.name"
	case o.GetName() != "" && len(faults) > 0:
		return "has a name" + form
	case namespaced && o.GetNamespace() != "" && len(validation.IsDNS1123Label(o.GetNamespace())) > 0:
		return "has a namespace" + form
	}
	return ""
}

// rendered replaces the stand-in that older releases of Helm write when they are given no name.
func rendered(name string) string { return strings.ReplaceAll(name, "RELEASE-NAME", "release") }

// transformers are the fields by which a kustomization makes its files into
// something else.
var transformers = []string{
	"namePrefix", "nameSuffix", "patches", "patchesStrategicMerge", "patchesJson6902",
	"replacements", "vars", "secretGenerator", "helmCharts",
}

// checkWhole refuses a document that would be misread as it stands.
func (d *document) checkWhole(node *yaml.Node, top map[string]*yaml.Node, meta metav1.TypeMeta) error {
	if d.isKustomization(meta.APIVersion) {
		if i := slices.IndexFunc(transformers, func(key string) bool { return top[key] != nil }); i >= 0 {
			return d.fault(top[transformers[i]].Line,
				"this kustomization changes the files around it; render it first: kubectl kustomize DIR | tenterhook diagnose -f -")
		}
		return nil
	}
	switch {
	case top["metadata"] == nil:
		return nil
	case placeholder.MatchString(meta.APIVersion + meta.Kind):
		return d.fault(node.Line, unrendered)
	case meta.Kind == "" && meta.APIVersion != "":
		return d.fault(node.Line, "the object has no kind")
	case meta.APIVersion != "" && mistyped(meta.GroupVersionKind().GroupKind()):
		return d.fault(node.Line, "Kubernetes has no kind %q; check its spelling and its capitals", meta.Kind)
	case meta.Kind != "" && meta.APIVersion == "":
		return d.fault(node.Line, "the object has no apiVersion")
	}
	written, again := map[string]int{}, 0
	for i := 0; i < len(node.Content); i += 2 {
		key := node.Content[i]
		if written[key.Value]++; written[key.Value] > 1 && again == 0 {
			again = key.Line
		}
	}
	if written["kind"] > 1 && written["metadata"] > 1 {
		return d.fault(again, "a second object begins here, with no --- before it")
	}
	return nil
}

// mistyped tells a typo from a kind that we merely do not know, which
// is passed over.
func mistyped(kind schema.GroupKind) bool {
	for known := range knownKinds {
		if known.Group == kind.Group && known.Kind != kind.Kind && strings.EqualFold(known.Kind, kind.Kind) {
			return true
		}
	}
	return len(validation.IsDNS1035Label(strings.ToLower(kind.Kind))) > 0
}

var secretKinds = regexp.MustCompile(`Secret|Cert`)

// object decodes a node, or returns nil for one that has no bearing on hooks.
func (d *document) object(gvk schema.GroupVersionKind, node *yaml.Node) (_ metav1.Object, namespaced bool, _ error) {
	kind, known := knownKinds[gvk.GroupKind()]
	switch encrypted := gvk.Kind == "Secret" && find(node, "sops") != nil; {
	case encrypted || !known && secretKinds.MatchString(gvk.Kind) && find(node, "metadata", "name") != nil:
		return secretSourceOf(node), true, nil
	case !known:
		workload, err := d.workload(gvk, node)
		return workload, true, err
	}
	decoded := kind.empty()
	err := d.decode(gvk.Kind, node, decoded)
	if err == nil && gvk.Version == "v1beta1" {
		err = d.upgrade(gvk.Kind, node, decoded)
	}
	// Operator SDK writes this where OLM will put the namespace.
	if gvk.Kind == csvKind && decoded.GetNamespace() == "placeholder" {
		decoded.SetNamespace("")
	}
	return decoded, kind.namespaced, err
}

// secretSourceOf takes a custom resource to make a Secret of its own name, or of one
// in the fields where such resources usually say.
func secretSourceOf(node *yaml.Node) *secretSource {
	p := &secretSource{ObjectMeta: metav1.ObjectMeta{Name: textOf(find(node, "metadata", "name")), Namespace: textOf(find(node, "metadata", "namespace"))}}
	p.secrets = []string{p.Name}
	for _, field := range []string{"secretName", "secretRef.name", "target.name", "destination.name", "template.metadata.name"} {
		if name := textOf(find(node, strings.Split("spec."+field, ".")...)); name != "" {
			p.secrets = append(p.secrets, name)
		}
	}
	return p
}

// upgrade applies what v1beta1 has in other places, or defaults otherwise, to an
// object that was decoded as v1.
func (d *document) upgrade(kind string, node *yaml.Node, decoded metav1.Object) error {
	defaults := func(policy **admissionv1.FailurePolicyType, timeout **int32, versions *[]string) {
		if *policy == nil {
			*policy = new(admissionv1.Ignore)
		}
		if *timeout == nil {
			*timeout = new(int32(30))
		}
		if len(*versions) == 0 {
			*versions = []string{"v1beta1"}
		}
	}
	switch o := decoded.(type) {
	case *admissionv1.ValidatingWebhookConfiguration:
		for i := range o.Webhooks {
			defaults(&o.Webhooks[i].FailurePolicy, &o.Webhooks[i].TimeoutSeconds, &o.Webhooks[i].AdmissionReviewVersions)
		}
	case *admissionv1.MutatingWebhookConfiguration:
		for i := range o.Webhooks {
			defaults(&o.Webhooks[i].FailurePolicy, &o.Webhooks[i].TimeoutSeconds, &o.Webhooks[i].AdmissionReviewVersions)
		}
	case *apiextensionsv1.CustomResourceDefinition:
		if len(o.Spec.Versions) == 0 {
			o.Spec.Versions = []apiextensionsv1.CustomResourceDefinitionVersion{{Name: textOf(find(node, "spec", "version")), Served: true, Storage: true}}
		}
		if conversion := find(node, "spec", "conversion"); o.Spec.Conversion != nil {
			old := struct {
				Client   *apiextensionsv1.WebhookClientConfig `json:"webhookClientConfig"`
				Versions []string                             `json:"conversionReviewVersions"`
			}{Versions: []string{"v1beta1"}}
			if err := d.decode(kind, conversion, &old); err != nil {
				return err
			}
			o.Spec.Conversion.Webhook = &apiextensionsv1.WebhookConversion{ClientConfig: old.Client, ConversionReviewVersions: old.Versions}
		}
	}
	return nil
}
