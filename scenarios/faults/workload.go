package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/fixtures/kube"
)

// PodsLost deletes every pod at once.
var PodsLost = Fault{
	Name: "pods-lost", Summary: "Every pod is lost at once", Part: Pods,
	Act: func(ctx context.Context, c *kube.Client, t *Target) error { return t.killPods(ctx, c) },
}

// ScaledToZero leaves the workload with no replica.
var ScaledToZero = Fault{
	Name: "scaled-to-zero", Summary: "The workload is scaled to zero",
	Cause: diagnose.BackendDown, Part: Pods, Unfit: unscalable,
	Act: scaleToZero,
}

// SelfDeadlock registers one more hook on the backend, for the pods of its own
// namespace, and then deletes its pods. An operator would undo a change to its
// own configuration.
var SelfDeadlock = Fault{
	Name: "self-deadlock", Summary: "A fail-closed hook covers its own pods, and they are lost",
	Cause: diagnose.SelfDeadlock, Part: Pods,
	Unfit: func(t *Target) string {
		if !t.registers(kube.ValidatingConfiguration, kube.MutatingConfiguration) {
			return "the backend has no admission webhook"
		}
		return ""
	},
	Act: thenKillPods(guardOwnPods),
}

// Uninstalled removes the backend and leaves its hooks.
var Uninstalled = Fault{
	Name: "uninstalled", Summary: "The backend is uninstalled and its hooks are left behind",
	Cause: diagnose.OrphanedRegistration, Part: Whole, Unfit: unscalable,
	Act: func(ctx context.Context, c *kube.Client, t *Target) error {
		// The garbage collector cannot be counted on for the pods: a broken
		// converter anywhere in the cluster can stall it.
		if err := scaleToZero(ctx, c, t); err != nil {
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

func scaleToZero(ctx context.Context, c *kube.Client, t *Target) error {
	workload := t.workload()
	err := c.Update(ctx, workload, func() error { return unstructured.SetNestedField(workload.Object, int64(0), "spec", "replicas") })
	if err != nil {
		return err
	}
	pods, err := t.Pods(ctx, c)
	if err != nil {
		return err
	}
	return c.AwaitGone(ctx, pods...)
}

func guardOwnPods(ctx context.Context, c *kube.Client, t *Target) error {
	registration, hook, err := t.admissionHook(ctx, c)
	if err != nil {
		return err
	}
	name := "pods." + t.Service + "." + t.Namespace + ".tenterhook.local"
	guard := map[string]any{
		"name": name, "failurePolicy": "Fail", "sideEffects": "None",
		"admissionReviewVersions": hook.Webhook["admissionReviewVersions"],
		"namespaceSelector":       map[string]any{"matchLabels": map[string]any{corev1.LabelMetadataName: t.Namespace}},
		"rules": []any{map[string]any{
			"operations": []any{"CREATE"}, "apiGroups": []any{""}, "apiVersions": []any{"v1"}, "resources": []any{"pods"},
		}},
		// The pods may be deleted only once the API server has loaded the hook, and
		// the one sure sign of that is a call that fails. So it starts out aimed at
		// a Service that does not exist.
		"clientConfig": map[string]any{"service": map[string]any{"namespace": t.Namespace, "name": "not-yet"}},
	}
	configuration := kube.Named(registration.Kind, "", name)
	configuration.Object["webhooks"] = []any{guard}
	if err := c.Create(ctx, configuration); err != nil {
		return err
	}
	t.Hooks = append(t.Hooks, Registration{Kind: registration.Kind, Name: name})
	if err := t.awaitPodsBlocked(ctx, c, name); err != nil {
		return err
	}
	return c.Update(ctx, configuration, func() error {
		kube.Hooks(configuration)[0].Webhook["clientConfig"] = hook.ClientConfig
		return nil
	})
}

// admissionHook returns the first of the target's admission webhooks.
func (t *Target) admissionHook(ctx context.Context, c *kube.Client) (Registration, kube.Hook, error) {
	for _, registration := range t.Hooks {
		object := kube.Named(registration.Kind, "", registration.Name)
		if err := c.Get(ctx, object); err != nil {
			return Registration{}, kube.Hook{}, err
		}
		for _, hook := range kube.Hooks(object) {
			if hook.Webhook != nil && t.calls(hook) {
				return registration, hook, nil
			}
		}
	}
	return Registration{}, kube.Hook{}, fmt.Errorf("%w: no admission webhook names Service %s", ErrUnfit, t.Service)
}

// awaitPodsBlocked tries a pod like the workload's until the hook stops it.
func (t *Target) awaitPodsBlocked(ctx context.Context, c *kube.Client, hook string) error {
	workload := t.workload()
	if err := c.Get(ctx, workload); err != nil {
		return err
	}
	pod := kube.Named(corev1.SchemeGroupVersion.WithKind("Pod"), t.Namespace, "trial")
	pod.Object["spec"], _, _ = unstructured.NestedMap(workload.Object, "spec", "template", "spec")
	return kube.Await(ctx, func(ctx context.Context) error {
		_, err := c.DryRun(ctx, pod)
		if err != nil && strings.Contains(err.Error(), hook) {
			return nil
		}
		return cmp.Or(err, fmt.Errorf("hook %s is not called yet", hook))
	})
}
