package manifest

import (
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenterhook/tenterhook/internal/lists"
)

// workload is an object that runs pods: a Deployment, a Job, a bare Pod, or a custom
// resource that is written like them.
type workload struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Replicas    *int32                 `json:"replicas"`
		Template    corev1.PodTemplateSpec `json:"template"`
		JobTemplate *workload              `json:"jobTemplate"`
	} `json:"spec"`
}

// workload returns nil for an object that runs no pods during an install.
func (d *document) workload(gvk schema.GroupVersionKind, node *yaml.Node) (metav1.Object, error) {
	var r workload
	var err error
	builtIn := !strings.Contains(gvk.Group, ".")
	switch {
	case builtIn && gvk.Kind == "Pod":
		var pod corev1.Pod
		err = d.decode(gvk.Kind, node, &pod)
		r.ObjectMeta, r.Spec.Template = pod.ObjectMeta, corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}
	case builtIn && slices.Contains([]string{"Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob"}, gvk.Kind):
		err = d.decode(gvk.Kind, node, &r)
		if each := r.Spec.JobTemplate; each != nil {
			r.Spec.Template = each.Spec.Template
		}
		if err == nil && len(r.Spec.Template.Spec.Containers) == 0 {
			err = d.fault(node.Line, "the %s has no containers; is it cut short, or a patch?", gvk.Kind)
		}
	case find(node, "spec", "template", "spec", "containers") == nil:
		return nil, nil
	default:
		// A custom resource follows its own schema, so one that does not fit is no fault.
		if fits := d.decode(gvk.Kind, node, &r) == nil; !fits {
			return nil, nil
		}
	}
	// In a listing of a cluster, these repeat their controller.
	copied := (gvk.Kind == "Pod" || gvk.Kind == "ReplicaSet") && len(r.OwnerReferences) > 0
	hook := r.Annotations["helm.sh/hook"]
	if err != nil || copied || len(r.Spec.Template.Spec.Containers) == 0 || hook != "" && !strings.Contains(hook, "install") && !strings.Contains(hook, "upgrade") {
		return nil, err
	}
	return &r, nil
}

const flagValue = `[= ]([a-z0-9][a-z0-9.-]*)(?:\s|$)`

var (
	secretFlag        = regexp.MustCompile(`(?i)-secret-?name` + flagValue)
	configurationFlag = regexp.MustCompile(`--webhook-name` + flagValue)
	serviceFlag       = regexp.MustCompile(`--(?:webhook-)?(?:service|svc)(?:-name)?` + flagValue)
)

// named lists the values of a flag in all containers.
func (r *workload) named(flag *regexp.Regexp) (names []string) {
	spec := &r.Spec.Template.Spec
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, match := range flag.FindAllStringSubmatch(commandLine(&container), -1) {
			names = append(names, match[1])
		}
	}
	return names
}

// job is the kind under which a Snapshot keeps what runs to its end.
const job = "Job"

// secrets lists the Secrets that a server may take its certificate from, or that a
// Job may put one into.
func (r *workload) secrets(kind string) []string {
	names, spec := r.named(secretFlag), &r.Spec.Template.Spec
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, from := range container.EnvFrom {
			if from.SecretRef != nil && kind != job {
				names = append(names, from.SecretRef.Name)
			}
		}
		for _, variable := range container.Env {
			if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil && kind != job {
				names = append(names, from.SecretKeyRef.Name)
			}
		}
	}
	return lists.Set(names)
}

func commandLine(container *corev1.Container) string {
	return strings.Join(slices.Concat(container.Command, container.Args), " ")
}

var (
	hostFlag          = regexp.MustCompile(`(?:^| )--?hosts?[= ](\S+\.svc\b\S*)`)
	namespaceVariable = regexp.MustCompile(`\$\(\w*NAMESPACE\)`)
	hostList          = regexp.MustCompile(`^[a-z0-9*.,-]+$`)
)

// hosts lists the names that a Job is to make a certificate for, or is nil unless
// its flags give them all.
func (r *workload) hosts() []string {
	var hosts []string
	spec := &r.Spec.Template.Spec
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, match := range hostFlag.FindAllStringSubmatch(commandLine(&container), -1) {
			names := namespaceVariable.ReplaceAllLiteralString(match[1], r.Namespace)
			if !hostList.MatchString(names) {
				return nil
			}
			hosts = append(hosts, strings.Split(names, ",")...)
		}
	}
	return hosts
}
