package snapshot

import (
	"slices"
	"strings"
	"time"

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

// Revision is one ReplicaSet of a Deployment, or else a ControllerRevision.
type Revision struct {
	Name   string `json:"name"`
	Number int    `json:"number"`
	// Images maps container names to their images.
	Images map[string]string `json:"images"`
}

// Owner is the custom resource that controls a workload.
type Owner struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	// ImageFields maps each image of the workload to the owner's fields that
	// name it.
	ImageFields map[string][]string `json:"imageFields,omitempty"`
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

func newWorkload(kind string, object metav1.Object, source *Source, selector *metav1.LabelSelector, template *corev1.PodTemplateSpec) *Workload {
	workload := &Workload{
		Meta: metaOf(object, source), Kind: kind, Replicas: 1,
		Selector: selector, PodLabels: template.Labels, Template: podSpecOf(&template.Spec),
	}
	if owners := object.GetOwnerReferences(); len(owners) > 0 {
		owner := ptr.Deref(metav1.GetControllerOfNoCopy(object), owners[0])
		workload.Owner = &Owner{APIVersion: owner.APIVersion, Kind: owner.Kind, Name: owner.Name}
	}
	return workload
}

func deploymentOf(deployment *appsv1.Deployment, source *Source) *Workload {
	spec := &deployment.Spec
	workload := newWorkload("Deployment", deployment, source, spec.Selector, &spec.Template)
	workload.Replicas = ptr.Deref(spec.Replicas, 1)
	if update := spec.Strategy.RollingUpdate; update != nil {
		unavailable, _ := intstr.GetScaledValueFromIntOrPercent(update.MaxUnavailable, int(workload.Replicas), false)
		if unavailable == 0 {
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
	workload.Replicas = ptr.Deref(set.Spec.Replicas, 1)
	workload.Rollout = Ordered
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
	if set.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
		workload.Rollout = OnDelete
	}
	return workload
}

// Pod is a pod, with what it said and what it answered.
type Pod struct {
	Meta `json:"metadata"`
	// Workload is the pod's controller, as in "Deployment/webhook".
	Workload string    `json:"workload,omitempty"`
	Spec     PodSpec   `json:"spec"`
	Created  time.Time `json:"created"`
	Node     string    `json:"node,omitempty"`
	// NodeAddress says that the pod has its node's address, and so its ports.
	NodeAddress bool      `json:"nodeAddress,omitempty"`
	Ready       bool      `json:"ready,omitempty"`
	ReadySince  time.Time `json:"readySince,omitzero"`
	// Leaving marks a pod that is terminating or has finished.
	Leaving bool `json:"leaving,omitempty"`
	// Unschedulable is the scheduler's reason for not placing the pod.
	Unschedulable string            `json:"unschedulable,omitempty"`
	Statuses      []ContainerStatus `json:"statuses,omitempty"`
	// Notices come from events and logs, and may be old.
	Notices    []Notice    `json:"notices,omitempty"`
	Handshakes []Handshake `json:"handshakes,omitempty"`
}

// ContainerStatus is the state of one container.
type ContainerStatus struct {
	Name    string `json:"name"`
	ImageID string `json:"imageID,omitempty"`
	Running bool   `json:"running,omitempty"`
	// Reason is why it is not running, as in "CrashLoopBackOff".
	Reason   string `json:"reason,omitempty"`
	Restarts int32  `json:"restarts,omitempty"`
	// ExitCode and Exited are those of its last run, if one has ended.
	ExitCode *int32    `json:"exitCode,omitempty"`
	Exited   time.Time `json:"exited,omitzero"`
}

// Running reports whether any container of the pod runs.
func (p *Pod) Running() bool {
	return slices.ContainsFunc(p.Statuses, func(s ContainerStatus) bool { return s.Running })
}

// Flapping reports whether a container of the pod has exited within the longest
// back-off of the kubelet.
func (p *Pod) Flapping(now time.Time) bool {
	return slices.ContainsFunc(p.Statuses, func(s ContainerStatus) bool { return now.Sub(s.Exited) < 6*time.Minute })
}

func podOf(pod *corev1.Pod, source *Source) *Pod {
	status := &pod.Status
	kept := &Pod{
		Meta:        metaOf(pod, source),
		Spec:        podSpecOf(&pod.Spec),
		Created:     pod.CreationTimestamp.UTC(),
		Node:        pod.Spec.NodeName,
		NodeAddress: pod.Spec.HostNetwork || status.PodIP != "" && status.PodIP == status.HostIP,
		Leaving:     pod.DeletionTimestamp != nil || status.Phase == corev1.PodSucceeded || status.Phase == corev1.PodFailed,
	}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		kept.Workload = owner.Kind + "/" + owner.Name
		if deployment, ok := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); ok {
			kept.Workload = "Deployment/" + deployment
		}
	}
	for _, condition := range status.Conditions {
		switch {
		case condition.Type == corev1.PodReady:
			if kept.Ready = condition.Status == corev1.ConditionTrue; kept.Ready {
				kept.ReadySince = condition.LastTransitionTime.UTC()
			}
		case condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse:
			kept.Unschedulable = Clip(condition.Reason + ": " + condition.Message)
		}
	}
	for i, container := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
		state := container.State
		if i < len(status.InitContainerStatuses) && state.Terminated != nil && state.Terminated.ExitCode == 0 {
			continue
		}
		one := ContainerStatus{Name: container.Name, ImageID: container.ImageID, Running: state.Running != nil, Restarts: container.RestartCount}
		if last := container.LastTerminationState.Terminated; last != nil {
			one.ExitCode, one.Exited = &last.ExitCode, last.FinishedAt.UTC()
		}
		switch {
		case state.Waiting != nil:
			one.Reason = state.Waiting.Reason
		case state.Terminated != nil:
			one.Reason, one.ExitCode = state.Terminated.Reason, &state.Terminated.ExitCode
		}
		kept.Statuses = append(kept.Statuses, one)
	}
	return kept
}
