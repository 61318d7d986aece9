package collect

import (
	"maps"
	"regexp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/prose"
)

// eventOf keeps a message from Kubernetes itself. A denial is the exception:
// its words are the hook's, and may quote the object.
func eventOf(message string) *snapshot.Event {
	match, _ := symptom.Parse(message)
	if match.Symptom == symptom.Denied {
		message = "admission webhook \"" + match.Hook + "\" denied the request"
	}
	return &snapshot.Event{Symptom: match.Symptom, Hook: match.Hook, Secret: match.Secret, Text: prose.Clip(message)}
}

// parking matches the annotations in which autoscalers and schedulers of downtime
// note that a workload is to stay down, or what to return it to.
var parking = regexp.MustCompile(`(?i)pause|replicas|downscal|scaled?-?down|sleep|idl(e|ing)|hibernat|suspend|park`)

func newWorkload(kind string, object metav1.Object, selector *metav1.LabelSelector, template *corev1.PodTemplateSpec) *snapshot.Workload {
	return &snapshot.Workload{
		Meta: metaOf(object, nil), Kind: kind, Replicas: 1, Owner: ownerOf(object),
		Selector: selector, PodLabels: template.Labels, Template: podSpecOf(&template.Spec),
	}
}

func scale(w *snapshot.Workload, object metav1.Object, replicas *int32) {
	w.Replicas = ptr.Deref(replicas, 1)
	if keys := lists.Filter(slices.Collect(maps.Keys(object.GetAnnotations())), parking.MatchString); w.Replicas == 0 && len(keys) > 0 {
		w.Parked = slices.Min(keys)
	}
}

// share is a number or a percentage of the workload's pods.
func share(w *snapshot.Workload, of *intstr.IntOrString, roundUp bool) int32 {
	pods, _ := intstr.GetScaledValueFromIntOrPercent(of, int(w.Replicas), roundUp) // The API server has validated it.
	return int32(pods)
}

func deploymentOf(deployment *appsv1.Deployment) *snapshot.Workload {
	spec := &deployment.Spec
	workload := newWorkload("Deployment", deployment, spec.Selector, &spec.Template)
	scale(workload, deployment, spec.Replicas)
	workload.MaxUnavailable = workload.Replicas
	workload.Staged = deployment.Status.UpdatedReplicas < deployment.Status.Replicas
	if update := spec.Strategy.RollingUpdate; update != nil {
		if workload.MaxUnavailable = share(workload, update.MaxUnavailable, false); workload.MaxUnavailable == 0 {
			workload.Rollout = snapshot.Surging
			if repelsItself(&spec.Template) {
				workload.Rollout = snapshot.Spreading
			}
		}
	}
	if spec.Paused {
		workload.Rollout = snapshot.Paused
	}
	return workload
}

func repelsItself(pod *corev1.PodTemplateSpec) bool {
	affinity := pod.Spec.Affinity
	return affinity != nil && affinity.PodAntiAffinity != nil &&
		slices.ContainsFunc(affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution, func(term corev1.PodAffinityTerm) bool {
			return term.LabelSelector != nil && backend.Matches(term.LabelSelector, pod.Labels)
		})
}

func statefulSetOf(set *appsv1.StatefulSet) *snapshot.Workload {
	workload := newWorkload("StatefulSet", set, set.Spec.Selector, &set.Spec.Template)
	scale(workload, set, set.Spec.Replicas)
	workload.Rollout, workload.MaxUnavailable = snapshot.Ordered, 1
	workload.Staged = set.Status.UpdatedReplicas < set.Status.Replicas || set.Status.ObservedGeneration < set.Generation
	if update := set.Spec.UpdateStrategy.RollingUpdate; update != nil && ptr.Deref(update.Partition, 0) > 0 {
		workload.Rollout = snapshot.Partitioned
	}
	if set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		workload.Rollout = snapshot.OnDelete
	}
	return workload
}

func daemonSetOf(set *appsv1.DaemonSet) *snapshot.Workload {
	workload := newWorkload("DaemonSet", set, set.Spec.Selector, &set.Spec.Template)
	if set.Status.ObservedGeneration > 0 {
		workload.Replicas = set.Status.DesiredNumberScheduled
	}
	workload.Staged = set.Status.UpdatedNumberScheduled < set.Status.CurrentNumberScheduled || set.Status.ObservedGeneration < set.Generation
	if update := set.Spec.UpdateStrategy.RollingUpdate; update != nil {
		workload.MaxUnavailable = share(workload, update.MaxUnavailable, true)
	}
	if set.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
		workload.Rollout = snapshot.OnDelete
	}
	return workload
}

func workloadOf(object metav1.Object) *snapshot.Workload {
	switch o := object.(type) {
	case *appsv1.Deployment:
		return deploymentOf(o)
	case *appsv1.StatefulSet:
		return statefulSetOf(o)
	case *appsv1.DaemonSet:
		return daemonSetOf(o)
	case *batchv1.Job:
		job := newWorkload("Job", o, o.Spec.Selector, &o.Spec.Template)
		if o.Status.StartTime != nil {
			job.Replicas = o.Status.Active
		}
		return job
	}
	return nil
}
