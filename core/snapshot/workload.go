package snapshot

import (
	"maps"
	"regexp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/tenterhook/tenterhook/core/symptom"
)

// Workload is a Deployment, StatefulSet, DaemonSet or Job.
type Workload struct {
	Meta `json:"metadata"`
	Kind string `json:"kind"`
	// Replicas is the number of pods wanted.
	Replicas  int32                 `json:"replicas"`
	Selector  *metav1.LabelSelector `json:"selector,omitempty"`
	PodLabels map[string]string     `json:"podLabels,omitempty"`
	Template  PodSpec               `json:"template"`
	Rollout   Rollout               `json:"rollout,omitempty"`
	// MaxUnavailable is how many pods a rollout stops before their successors are ready.
	MaxUnavailable int32 `json:"maxUnavailable,omitempty"`
	// Staged says that some pods do not have its present template.
	Staged bool `json:"staged,omitempty"`
	// Autoscaler names the HorizontalPodAutoscaler that sets its replicas.
	Autoscaler string `json:"autoscaler,omitempty"`
	// Parked is the key of an annotation by which something has put it at zero.
	Parked string `json:"parked,omitempty"`
	// Revisions are its earlier and present templates, newest first.
	Revisions []Revision `json:"revisions,omitempty"`
	// Blocked is the API server's reason for refusing to create its pods.
	Blocked *Notice `json:"blocked,omitempty"`
	Owner   *Owner  `json:"owner,omitempty"`
	// Rights is nil when they could not be reviewed.
	Rights *Rights `json:"rights,omitempty"`
}

// Rollout is how a workload replaces its pods when their template changes.
type Rollout string

// The ways to roll out. The zero value makes room for new pods.
const (
	// Surging keeps every old pod until a new one is ready.
	Surging Rollout = "surging"
	// Spreading surges too, but a new pod needs a node that has no old one.
	Spreading Rollout = "spreading"
	// Ordered waits for each pod to be ready before it touches the next.
	Ordered Rollout = "ordered"
	// OnDelete replaces a pod when somebody deletes it.
	OnDelete Rollout = "on-delete"
	// Partitioned gives a changed template to only some of the pods.
	Partitioned Rollout = "partitioned"
	// Paused replaces nothing.
	Paused Rollout = "paused"
)

// Surges reports whether old pods stay until new ones are ready.
func (r Rollout) Surges() bool { return r == Surging || r == Spreading }

// Rolls reports whether a change of the template replaces every pod.
func (r Rollout) Rolls() bool { return r != OnDelete && r != Partitioned && r != Paused }

// Revision is one ReplicaSet of a Deployment, or else a ControllerRevision.
type Revision struct {
	Name   string `json:"name"`
	Number int    `json:"number"`
	// Images maps container names to their images.
	Images map[string]string `json:"images"`
}

// Rights is what a workload's service account may do. A program that provides
// its own certificate needs both.
type Rights struct {
	Secrets       bool `json:"secrets,omitempty"`
	Registrations bool `json:"registrations,omitempty"`
}

// Notice is a complaint by the kubelet, a controller or the program itself.
type Notice struct {
	Symptom symptom.ID `json:"symptom,omitempty"`
	// Hook and Secret are the objects that it names.
	Hook   string `json:"hook,omitempty"`
	Secret string `json:"secret,omitempty"`
	Text   string `json:"text"`
}

// noticeOf keeps a message from Kubernetes itself. A denial is the exception:
// its words are the hook's, and may quote the object.
func noticeOf(message string) *Notice {
	match, _ := symptom.Parse(message)
	if match.Symptom == symptom.Denied {
		message = "admission webhook \"" + match.Hook + "\" denied the request"
	}
	return &Notice{Symptom: match.Symptom, Hook: match.Hook, Secret: match.Secret, Text: Clip(message)}
}

func (w *Workload) name() string { return w.Kind + "/" + w.Name }

func (w *Workload) String() string { return w.Kind + " " + w.Name }

// parking matches the annotations in which autoscalers and schedulers of downtime
// note that a workload is to stay down, or what to return it to.
var parking = regexp.MustCompile(`(?i)pause|replicas|downscal|scaled?-?down|sleep|idl(e|ing)|hibernat|suspend|park`)

func newWorkload(kind string, object metav1.Object, source *Source, selector *metav1.LabelSelector, template *corev1.PodTemplateSpec) *Workload {
	return &Workload{
		Meta: metaOf(object, source), Kind: kind, Replicas: 1, Owner: ownerOf(object),
		Selector: selector, PodLabels: template.Labels, Template: podSpecOf(&template.Spec),
	}
}

func (w *Workload) scale(object metav1.Object, replicas *int32) {
	w.Replicas = ptr.Deref(replicas, 1)
	if keys := Filter(slices.Collect(maps.Keys(object.GetAnnotations())), parking.MatchString); w.Replicas == 0 && len(keys) > 0 {
		w.Parked = slices.Min(keys)
	}
}

// share is a number or a percentage of the workload's pods.
func (w *Workload) share(of *intstr.IntOrString, roundUp bool) int32 {
	pods, _ := intstr.GetScaledValueFromIntOrPercent(of, int(w.Replicas), roundUp) // The API server has validated it.
	return int32(pods)
}

func deploymentOf(deployment *appsv1.Deployment, source *Source) *Workload {
	spec := &deployment.Spec
	workload := newWorkload("Deployment", deployment, source, spec.Selector, &spec.Template)
	workload.scale(deployment, spec.Replicas)
	workload.MaxUnavailable = workload.Replicas
	workload.Staged = deployment.Status.UpdatedReplicas < deployment.Status.Replicas
	if update := spec.Strategy.RollingUpdate; update != nil {
		if workload.MaxUnavailable = workload.share(update.MaxUnavailable, false); workload.MaxUnavailable == 0 {
			workload.Rollout = Surging
			if repelsItself(&spec.Template) {
				workload.Rollout = Spreading
			}
		}
	}
	if spec.Paused {
		workload.Rollout = Paused
	}
	return workload
}

func repelsItself(pod *corev1.PodTemplateSpec) bool {
	affinity := pod.Spec.Affinity
	return affinity != nil && affinity.PodAntiAffinity != nil &&
		slices.ContainsFunc(affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution, func(term corev1.PodAffinityTerm) bool {
			return term.LabelSelector != nil && Matches(term.LabelSelector, pod.Labels)
		})
}

func statefulSetOf(set *appsv1.StatefulSet, source *Source) *Workload {
	workload := newWorkload("StatefulSet", set, source, set.Spec.Selector, &set.Spec.Template)
	workload.scale(set, set.Spec.Replicas)
	workload.Rollout, workload.MaxUnavailable = Ordered, 1
	workload.Staged = set.Status.UpdatedReplicas < set.Status.Replicas || set.Status.ObservedGeneration < set.Generation
	if update := set.Spec.UpdateStrategy.RollingUpdate; update != nil && ptr.Deref(update.Partition, 0) > 0 {
		workload.Rollout = Partitioned
	}
	if set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		workload.Rollout = OnDelete
	}
	return workload
}

func daemonSetOf(set *appsv1.DaemonSet, source *Source) *Workload {
	workload := newWorkload("DaemonSet", set, source, set.Spec.Selector, &set.Spec.Template)
	if set.Status.ObservedGeneration > 0 {
		workload.Replicas = set.Status.DesiredNumberScheduled
	}
	workload.Staged = set.Status.UpdatedNumberScheduled < set.Status.CurrentNumberScheduled || set.Status.ObservedGeneration < set.Generation
	if update := set.Spec.UpdateStrategy.RollingUpdate; update != nil {
		workload.MaxUnavailable = workload.share(update.MaxUnavailable, true)
	}
	if set.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
		workload.Rollout = OnDelete
	}
	return workload
}
