package manifest

import (
	"cmp"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/utils/ptr"

	"github.com/tenterhook/tenterhook/core/snapshot"
)

const (
	olmGroup = "operators.coreos.com"
	csvKind  = "ClusterServiceVersion"
	// olmCertificateDir is where OLM mounts the certificate, in place of what is there.
	olmCertificateDir = "/tmp/k8s-webhook-server/serving-certs"
)

type clusterServiceVersion struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Install struct {
			Spec struct {
				Deployments []struct {
					Name string                `json:"name"`
					Spec appsv1.DeploymentSpec `json:"spec"`
				} `json:"deployments"`
				Permissions        []olmPermission `json:"permissions"`
				ClusterPermissions []olmPermission `json:"clusterPermissions"`
			} `json:"spec"`
		} `json:"install"`
		InstallModes []struct {
			Type      string `json:"type"`
			Supported bool   `json:"supported"`
		} `json:"installModes"`
		CRDs struct {
			Owned []olmCRD `json:"owned"`
		} `json:"customresourcedefinitions"`
		Webhooks    []olmHook `json:"webhookdefinitions"`
		APIServices struct {
			Owned []olmHook `json:"owned"`
		} `json:"apiservicedefinitions"`
	} `json:"spec"`
}

type olmCRD struct {
	Name string `json:"name"`
}

type olmPermission struct {
	Account string              `json:"serviceAccountName"`
	Rules   []rbacv1.PolicyRule `json:"rules"`
}

// olmHook defines a webhook of any type, or an APIService.
type olmHook struct {
	admissionv1.ValidatingWebhook `json:",inline"`

	Type         string             `json:"type"`
	GenerateName string             `json:"generateName"`
	Deployment   string             `json:"deploymentName"`
	Port         int32              `json:"containerPort"`
	TargetPort   intstr.IntOrString `json:"targetPort"`
	Path         *string            `json:"webhookPath"`
	CRDs         []string           `json:"conversionCRDs"`
	Group        string             `json:"group"`
	Version      string             `json:"version"`
}

// olmInstall is the objects that OLM makes of one ClusterServiceVersion.
type olmInstall struct {
	csv     *clusterServiceVersion
	source  *snapshot.Source
	objects []object
	// services are by the name of their Deployment.
	services map[string]*corev1.Service
}

// expandOLM adds what OLM makes of each ClusterServiceVersion, and points the CRDs that
// they convert at their Services. The objects must have their namespaces.
func expandOLM(objects []object) []object {
	for _, each := range objects {
		if csv, ok := each.Object.(*clusterServiceVersion); ok {
			install := &olmInstall{csv: csv, source: each.source, services: map[string]*corev1.Service{}}
			install.addHooks(objects)
			install.addDeployments()
			install.addRoles(csv.Spec.Install.Spec.Permissions, csv.Namespace)
			install.addRoles(csv.Spec.Install.Spec.ClusterPermissions, "")
			objects = append(objects, install.objects...)
		}
	}
	return objects
}

func (in *olmInstall) owners() []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: olmGroup + "/v1alpha1", Kind: csvKind, Name: in.csv.Name}}
}

func (in *olmInstall) add(kind, namespace, name string, o metav1.Object, refused ...[]string) {
	o.SetNamespace(namespace)
	o.SetName(name)
	o.SetOwnerReferences(in.owners())
	made := object{Object: o, kind: kind, namespaced: namespace != "", source: in.source, refused: map[int][]string{}}
	for i, reasons := range refused {
		made.refused[i] = reasons
	}
	in.objects = append(in.objects, made)
}

// serve gives a hook a port of its Deployment's Service, and says why OLM would not.
func (in *olmInstall) serve(hook olmHook) (_ *admissionv1.ServiceReference, refused []string) {
	port, name := cmp.Or(hook.Port, 443), strings.ReplaceAll(hook.Deployment, ".", "-")+"-service"
	for _, deployment := range in.csv.Spec.Install.Spec.Deployments {
		if deployment.Name == hook.Deployment && in.services[hook.Deployment] == nil {
			selector := ptr.Deref(deployment.Spec.Selector, metav1.LabelSelector{})
			in.services[hook.Deployment] = &corev1.Service{Spec: corev1.ServiceSpec{Selector: selector.MatchLabels}}
			in.add("Service", in.csv.Namespace, name, in.services[hook.Deployment])
		}
	}
	if service := in.services[hook.Deployment]; service != nil {
		service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{Port: port, TargetPort: hook.TargetPort})
	} else {
		refused = []string{"deploymentName must be that of a deployment of " + csvKind + " " + in.csv.Name}
	}
	return &admissionv1.ServiceReference{Namespace: in.csv.Namespace, Name: name, Port: &port, Path: hook.Path}, refused
}

// refusals are OLM's own limits on a webhook.
func (in *olmInstall) refusals(hook olmHook) (r reasons) {
	for _, rule := range hook.Rules {
		r.require(!slices.Contains(rule.APIGroups, "*") && !slices.Contains(rule.APIGroups, olmGroup), "OLM takes no rule for all API groups, or for its own")
		r.require(!slices.Contains(rule.APIGroups, admissionv1.GroupName) || !slices.Contains(rule.Resources, "*"), "OLM takes no rule for all of %s", admissionv1.GroupName)
	}
	if hook.Type == "ConversionWebhook" {
		for _, mode := range in.csv.Spec.InstallModes {
			r.require(mode.Supported == (mode.Type == "AllNamespaces"), "with a ConversionWebhook, installModes must support AllNamespaces alone")
		}
	}
	return r
}

func (in *olmInstall) addHooks(bundle []object) {
	var validating admissionv1.ValidatingWebhookConfiguration
	var mutating admissionv1.MutatingWebhookConfiguration
	var validatingRefused, mutatingRefused [][]string
	for _, hook := range in.csv.Spec.Webhooks {
		service, refused := in.serve(hook)
		refused = append(refused, in.refusals(hook)...)
		w := hook.ValidatingWebhook
		w.Name, w.ClientConfig.Service = hook.GenerateName, service
		switch hook.Type {
		case "ConversionWebhook":
			in.convert(bundle, hook, service, refused)
		case "MutatingAdmissionWebhook":
			mutatingRefused, mutating.Webhooks = append(mutatingRefused, refused), append(mutating.Webhooks, admissionv1.MutatingWebhook{
				Name: w.Name, ClientConfig: w.ClientConfig, Rules: w.Rules, FailurePolicy: w.FailurePolicy, ObjectSelector: w.ObjectSelector,
				SideEffects: w.SideEffects, TimeoutSeconds: w.TimeoutSeconds, AdmissionReviewVersions: w.AdmissionReviewVersions,
			})
		default:
			if hook.Type != "ValidatingAdmissionWebhook" {
				refused = append(refused, "type must be ValidatingAdmissionWebhook, MutatingAdmissionWebhook or ConversionWebhook")
			}
			validatingRefused, validating.Webhooks = append(validatingRefused, refused), append(validating.Webhooks, w)
		}
	}
	in.add(string(snapshot.Validating), "", in.csv.Name, &validating, validatingRefused...)
	in.add(string(snapshot.Mutating), "", in.csv.Name, &mutating, mutatingRefused...)

	for _, api := range in.csv.Spec.APIServices.Owned {
		service, refused := in.serve(api)
		in.add(string(snapshot.Aggregated), "", api.Version+"."+api.Group, &apiregistrationv1.APIService{Spec: apiregistrationv1.APIServiceSpec{
			Group: api.Group, Version: api.Version, GroupPriorityMinimum: 2000, VersionPriority: 15,
			Service: &apiregistrationv1.ServiceReference{Namespace: service.Namespace, Name: service.Name, Port: service.Port},
		}}, refused)
	}
}

// convert replaces the conversion of the hook's CRDs. One that is not in the bundle is
// taken to have versions to convert.
func (in *olmInstall) convert(bundle []object, hook olmHook, service *admissionv1.ServiceReference, refused []string) {
	for _, name := range hook.CRDs {
		crd := &apiextensionsv1.CustomResourceDefinition{}
		crd.Spec.Names.Plural, crd.Spec.Group, _ = strings.Cut(name, ".")
		crd.Spec.Names.Kind, crd.Spec.Versions = crd.Spec.Names.Plural, make([]apiextensionsv1.CustomResourceDefinitionVersion, 2)
		for _, each := range bundle {
			if shipped, ok := each.Object.(*apiextensionsv1.CustomResourceDefinition); ok && shipped.Name == name {
				crd = shipped.DeepCopy()
			}
		}
		r := reasons(slices.Clone(refused))
		r.require(crd.Name != "" || slices.Contains(in.csv.Spec.CRDs.Owned, olmCRD{name}), "conversionCRDs must name CRDs that the bundle has and owns")
		crd.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.WebhookConverter, Webhook: &apiextensionsv1.WebhookConversion{
			ClientConfig:             &apiextensionsv1.WebhookClientConfig{Service: (*apiextensionsv1.ServiceReference)(service)},
			ConversionReviewVersions: hook.AdmissionReviewVersions,
		}}
		in.add(string(snapshot.Conversion), "", name, crd, r)
	}
}

func (in *olmInstall) addDeployments() {
	for _, deployment := range in.csv.Spec.Install.Spec.Deployments {
		w := &workload{}
		w.Spec.Replicas, w.Spec.Template = deployment.Spec.Replicas, deployment.Spec.Template
		pod := &w.Spec.Template.Spec
		if service := in.services[deployment.Name]; service != nil {
			secret := service.Name + "-cert"
			in.add(csvKind, in.csv.Namespace, secret, &secretSource{secrets: []string{secret}, owner: &snapshot.Owner{Kind: csvKind, Name: in.csv.Name}})
			pod.Volumes = append(slices.DeleteFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == "webhook-cert" }),
				corev1.Volume{Name: "webhook-cert", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: secret}}})
			for i := range pod.Containers {
				c := &pod.Containers[i]
				c.VolumeMounts = slices.DeleteFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == olmCertificateDir })
				c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: "webhook-cert", MountPath: olmCertificateDir})
			}
		}
		if len(pod.Containers) > 0 {
			in.add("Deployment", in.csv.Namespace, deployment.Name, w)
		}
	}
}

func (in *olmInstall) addRoles(permissions []olmPermission, namespace string) {
	kind, roles := "Role", map[string]*rbacv1.ClusterRole{}
	if namespace == "" {
		kind = "ClusterRole"
	}
	for _, permission := range permissions {
		name := in.csv.Name + "-" + permission.Account
		if roles[name] == nil {
			roles[name] = &rbacv1.ClusterRole{}
			in.add(kind, namespace, name, roles[name])
			in.add(kind+"Binding", namespace, name, &rbacv1.RoleBinding{
				RoleRef:  rbacv1.RoleRef{Kind: kind, Name: name},
				Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: in.csv.Namespace, Name: permission.Account}},
			})
		}
		roles[name].Rules = append(roles[name].Rules, permission.Rules...)
	}
}
