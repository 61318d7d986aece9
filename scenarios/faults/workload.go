package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/fixtures/kube"
)

// PodsLost deletes every pod at once.
var PodsLost = Fault{
	Name: "pods-lost", Summary: "Every pod is lost at once", Part: Pods,
	Act: func(ctx context.Context, c *kube.Client, t *Target) error {
		if !t.GuardsPods || unscalable(t) != "" {
			return t.killPods(ctx, c)
		}
		// Pods that are merely deleted live long enough to admit their replacements,
		// unlike those of a node that dies.
		replicas, err := t.drain(ctx, c)
		if err != nil {
			return err
		}
		return t.scale(ctx, c, replicas)
	},
}

// ScaledToZero leaves the workload with no replica.
var ScaledToZero = Fault{
	Name: "scaled-to-zero", Summary: "The workload is scaled to zero",
	Cause: diagnose.BackendDown, Part: Pods, Unfit: unscalable,
	Act: func(ctx context.Context, c *kube.Client, t *Target) error {
		_, err := t.drain(ctx, c)
		return err
	},
}

// SelfDeadlock registers one more hook on the backend, for the pods of its own
// namespace, while it has none. An operator would undo a change to its own
// configuration.
var SelfDeadlock = Fault{
	Name: "self-deadlock", Summary: "A fail-closed hook covers its own pods, and they are lost",
	Cause: diagnose.SelfDeadlock, Part: Pods,
	Unfit: func(t *Target) string {
		if !t.registers(kube.ValidatingConfiguration, kube.MutatingConfiguration) {
			return "the backend has no admission webhook"
		}
		return unscalable(t)
	},
	Act: deadlock,
}

// Uninstalled removes the backend and leaves its hooks.
var Uninstalled = Fault{
	Name: "uninstalled", Summary: "The backend is uninstalled and its hooks are left behind",
	Cause: diagnose.OrphanedRegistration, Part: Whole, Unfit: unscalable,
	Act: func(ctx context.Context, c *kube.Client, t *Target) error {
		// The garbage collector cannot be counted on for the pods: a broken
		// converter anywhere in the cluster can stall it.
		if _, err := t.drain(ctx, c); err != nil {
			return err
		}
		err := errors.Join(c.Delete(ctx, t.workload()), c.Delete(ctx, t.service()))
		if err != nil || t.Secret == "" {
			return err
		}
		return c.Delete(ctx, t.secret())
	},
}

func unscalable(t *Target) string {
	if t.WorkloadKind == "DaemonSet" {
		return "a DaemonSet cannot be scaled"
	}
	return ""
}

// scale uses the subresource, which few hooks cover.
func (t *Target) scale(ctx context.Context, c *kube.Client, replicas int64) error {
	resource, _ := meta.UnsafeGuessKindToResource(t.workload().GroupVersionKind())
	patch := fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas)
	_, err := c.Dynamic.Resource(resource).Namespace(t.Namespace).Patch(ctx, t.Workload, types.MergePatchType, patch, metav1.PatchOptions{}, "scale")
	if err != nil {
		return fmt.Errorf("scale %s: %w", kube.Describe(t.workload()), err)
	}
	return nil
}

// drain scales the workload to zero, waits until its pods are gone, and returns how many
// it asked for.
func (t *Target) drain(ctx context.Context, c *kube.Client) (replicas int64, err error) {
	before, err := t.readWorkload(ctx, c)
	if err != nil {
		return 0, err
	}
	if err := t.scale(ctx, c, 0); err != nil {
		return 0, err
	}
	err = kube.Await(ctx, func(ctx context.Context) error {
		now, err := t.readWorkload(ctx, c)
		// An operator that owns the workload may have scaled it back.
		if err == nil && now.Spec.Replicas == 0 && !now.Complete() {
			err = fmt.Errorf("%s still has pods", kube.Describe(t.workload()))
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	return before.Spec.Replicas, t.killPods(ctx, c)
}

// deadlock cannot simply delete the pods: their replacements are asked for at
// once, and would be admitted by the old pods as they terminate.
func deadlock(ctx context.Context, c *kube.Client, t *Target) error {
	registration, hook, err := t.admissionHook(ctx, c)
	if err != nil {
		return err
	}
	replicas, err := t.drain(ctx, c)
	if err != nil {
		return err
	}
	name := "pods." + t.Service + "." + t.Namespace + ".tenterhook.local"
	configuration := kube.Named(registration.Kind, "", name)
	configuration.Object["webhooks"] = []any{map[string]any{
		"name": name, "failurePolicy": "Fail", "sideEffects": "None", "clientConfig": hook.ClientConfig,
		"admissionReviewVersions": hook.Webhook["admissionReviewVersions"],
		"namespaceSelector":       map[string]any{"matchLabels": map[string]any{corev1.LabelMetadataName: t.Namespace}},
		"rules": []any{map[string]any{
			"operations": []any{"CREATE"}, "apiGroups": []any{""}, "apiVersions": []any{"v1"}, "resources": []any{"pods"},
		}},
	}}
	if err := c.Create(ctx, configuration); err != nil {
		return err
	}
	t.Hooks = append(t.Hooks, Registration{Kind: registration.Kind, Name: name})
	if err := t.awaitPodsBlocked(ctx, c); err != nil {
		return err
	}
	return t.scale(ctx, c, replicas)
}

// admissionHook returns the first of the target's admission webhooks.
func (t *Target) admissionHook(ctx context.Context, c *kube.Client) (Registration, kube.Hook, error) {
	for _, registration := range t.Hooks {
		object := kube.Named(registration.Kind, "", registration.Name)
		if err := c.Get(ctx, object); err != nil {
			return Registration{}, kube.Hook{}, err
		}
		for _, hook := range t.hooksIn(object) {
			if hook.Webhook != nil {
				return registration, hook, nil
			}
		}
	}
	return Registration{}, kube.Hook{}, fmt.Errorf("%w: no admission webhook names Service %s", ErrUnfit, t.Service)
}

// awaitPodsBlocked tries a pod like the workload's until a hook stops it.
func (t *Target) awaitPodsBlocked(ctx context.Context, c *kube.Client) error {
	workload := t.workload()
	if err := c.Get(ctx, workload); err != nil {
		return err
	}
	pod := kube.Named(corev1.SchemeGroupVersion.WithKind("Pod"), t.Namespace, "trial")
	pod.Object["spec"], _, _ = unstructured.NestedMap(workload.Object, "spec", "template", "spec")
	return kube.Await(ctx, func(ctx context.Context) error {
		_, err := c.DryRun(ctx, pod)
		if err != nil && strings.Contains(err.Error(), "failed calling webhook") {
			return nil
		}
		return cmp.Or(err, errors.New("the new hook is not called yet"))
	})
}
