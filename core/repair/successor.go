package repair

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"

	"github.com/tenterhook/tenterhook/core/internal/api"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/rollout"
)

// A pod may outlive what let it start: a ConfigMap, its ServiceAccount, a laxer policy.
// Taking a repair back does not bring such a pod back, so its like is tried first.

// trySuccessors fails if a pod that a plan stops before its successor is ready could
// not start again.
func (a *applier) trySuccessors(ctx context.Context, changes []plan.Change) error {
	for _, change := range changes {
		if change.Stops == "" {
			continue
		}
		pod, err := a.pod(ctx, plan.Object{APIVersion: "v1", Kind: "Pod", Namespace: change.Object.Namespace, Name: change.Stops})
		if err != nil {
			return err
		}
		if metav1.GetControllerOf(pod) == nil {
			continue // It has gone, or been orphaned, since the diagnosis.
		}
		why, err := a.lacking(ctx, pod, changes)
		if why == "" && err == nil {
			why, err = a.refusalOf(ctx, pod)
		}
		if why == "" && err == nil {
			why, err = a.nowhere(ctx, pod)
		}
		if err != nil {
			return err
		}
		if why != "" {
			return &unusableError{change.Object, "would get no new pod once the present one had stopped: " + why}
		}
	}
	return nil
}

// lacking says what a pod needs that is gone, and that the changes do not provide.
func (c cluster) lacking(ctx context.Context, pod *corev1.Pod, changes []plan.Change) (string, error) {
	for _, need := range referencesOf(&pod.Spec) {
		object := plan.Object{APIVersion: "v1", Kind: need.kind, Namespace: pod.Namespace, Name: need.name}
		if slices.ContainsFunc(changes, func(c plan.Change) bool { return bare(c.Object) == object || isCustom(c.Object) && isSecret(object) }) {
			continue
		}
		live, err := c.get(ctx, object)
		switch {
		case err != nil:
			return "", err
		case live == nil:
			return fmt.Sprintf("it needs %s %s, which is gone", need.kind, need.name), nil
		case need.key != "" && live.get(plan.Field("data", need.key)) == nil && live.get(plan.Field("binaryData", need.key)) == nil:
			return fmt.Sprintf("it needs key %s of %s %s, which is gone", need.key, need.kind, need.name), nil
		}
	}
	return "", nil
}

// reference is a Secret or a ConfigMap, or one of its keys.
type reference struct{ kind, name, key string }

// referencesOf lists those without which the kubelet starts no such pod.
func referencesOf(spec *corev1.PodSpec) (references []reference) {
	add := func(kind, name string, optional *bool, items ...corev1.KeyToPath) {
		if ptr.Deref(optional, false) {
			return
		}
		if len(items) == 0 {
			references = append(references, reference{kind, name, ""})
		}
		for _, item := range items {
			references = append(references, reference{kind, name, item.Key})
		}
	}
	var mounted []string
	for _, container := range slices.Concat(spec.Containers, spec.InitContainers) {
		for _, variable := range container.Env {
			from := ptr.Deref(variable.ValueFrom, corev1.EnvVarSource{})
			if ref := from.SecretKeyRef; ref != nil {
				add("Secret", ref.Name, ref.Optional, corev1.KeyToPath{Key: ref.Key})
			}
			if ref := from.ConfigMapKeyRef; ref != nil {
				add("ConfigMap", ref.Name, ref.Optional, corev1.KeyToPath{Key: ref.Key})
			}
		}
		for _, from := range container.EnvFrom {
			if ref := from.SecretRef; ref != nil {
				add("Secret", ref.Name, ref.Optional)
			}
			if ref := from.ConfigMapRef; ref != nil {
				add("ConfigMap", ref.Name, ref.Optional)
			}
		}
		for _, mount := range container.VolumeMounts {
			mounted = append(mounted, mount.Name)
		}
	}
	for _, volume := range spec.Volumes {
		if !slices.Contains(mounted, volume.Name) {
			continue
		}
		if ref := volume.Secret; ref != nil {
			add("Secret", ref.SecretName, ref.Optional, ref.Items...)
		}
		if ref := volume.ConfigMap; ref != nil {
			add("ConfigMap", ref.Name, ref.Optional, ref.Items...)
		}
		for _, source := range ptr.Deref(volume.Projected, corev1.ProjectedVolumeSource{}).Sources {
			if ref := source.Secret; ref != nil {
				add("Secret", ref.Name, ref.Optional, ref.Items...)
			}
			if ref := source.ConfigMap; ref != nil {
				add("ConfigMap", ref.Name, ref.Optional, ref.Items...)
			}
		}
	}
	return references
}

// refusalOf creates a pod's like as a dry run, and says why admission refuses it.
func (a *applier) refusalOf(ctx context.Context, pod *corev1.Pod) (string, error) {
	like := &corev1.Pod{TypeMeta: pod.TypeMeta, Spec: pod.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: pod.Namespace, GenerateName: pod.Name, Labels: pod.Labels, Annotations: pod.Annotations,
		OwnerReferences: []metav1.OwnerReference{*metav1.GetControllerOf(pod)},
	}}
	like.OwnerReferences[0].BlockOwnerDeletion, like.Spec.NodeName, like.Spec.EphemeralContainers = nil, "", nil
	desired, err := runtime.DefaultUnstructuredConverter.ToUnstructured(like)
	if err != nil {
		return "", err
	}
	_, err = a.send(ctx, plan.Object{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace}, nil, desired, metav1.DryRunAll)
	if err == nil || errors.Is(err, ctx.Err()) {
		return "", err
	}
	// The old pod's end frees its share of a quota, and a hook that fails is exempted or
	// repaired first. Other errors say nothing of a successor.
	match, _ := symptom.Parse(err.Error())
	if match.Symptom == symptom.Denied || strings.Contains(err.Error(), "ValidatingAdmissionPolicy") ||
		apierrors.IsForbidden(err) && !strings.Contains(err.Error(), "exceeded quota") {
		return "its dry run failed: " + err.Error(), nil
	}
	return "", nil
}

// nowhere says so if no node would take a pod, whatever room it has.
func (c cluster) nowhere(ctx context.Context, pod *corev1.Pod) (string, error) {
	why, affinity := "no node that it may run on takes new pods", nodeaffinity.GetRequiredNodeAffinity(pod)
	query := api.Core("nodes", "")
	query.Labels = labels.Set(pod.Spec.NodeSelector).String()
	err := c.client.List(ctx, query, func(object metav1.Object) {
		node := object.(*corev1.Node)
		if node.Spec.Unschedulable {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
		}
		_, repelled := scheduling.FindMatchingUntoleratedTaint(logr.Discard(), node.Spec.Taints, pod.Spec.Tolerations,
			func(t *corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }, true)
		if matches, _ := affinity.Match(node); matches && !repelled { // The API server has validated the terms.
			why = ""
		}
	})
	return why, err
}

// stopped notes each workload that a job has left without the ready pod that it had.
func (c cluster) stopped(ctx context.Context, j *job) (notes []string) {
	ready := func(pod corev1.Pod) bool { return rollout.Ready(&pod) }
	for workload, before := range j.old {
		if pods, err := c.podsOf(ctx, workload); err == nil && slices.ContainsFunc(before, ready) && !slices.ContainsFunc(pods, ready) {
			notes = append(notes, workload.String()+" had a ready pod before the repair, and has none now")
		}
	}
	return notes
}
