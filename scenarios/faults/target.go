package faults

import (
	"cmp"
	"context"
	"encoding/base64"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/rollout"
)

// Target describes one backend.
type Target struct {
	Namespace string
	Service   string
	// Workload names what runs the pods. WorkloadKind is Deployment (the
	// default), StatefulSet or DaemonSet.
	Workload, WorkloadKind string
	// Secret holds the serving certificate, under any keys. It is empty if there
	// is none.
	Secret string
	// Hooks are the registrations that name the Service. A fault that registers
	// another adds it here.
	Hooks []Registration
	// GuardsPods says that a fail-closed hook of the backend may be asked about
	// the backend's own pods.
	GuardsPods bool
}

// Registration is a webhook configuration, a CRD or an APIService.
type Registration struct {
	// Kind is one of [kube.ValidatingConfiguration], [kube.MutatingConfiguration],
	// [kube.CRD] and [kube.APIService].
	Kind schema.GroupVersionKind
	Name string
}

func (t *Target) registers(kinds ...schema.GroupVersionKind) bool {
	return slices.ContainsFunc(t.Hooks, func(r Registration) bool { return slices.Contains(kinds, r.Kind) })
}

// hooksIn picks the target's hooks from a registration, which may hold those of
// other backends too. It takes the closest match, because [WrongNamespace] leaves
// only the Service's name, and a hook with a URL has neither.
func (t *Target) hooksIn(registration *unstructured.Unstructured) []kube.Hook {
	var exact, sameName, byURL []kube.Hook
	for _, hook := range kube.Hooks(registration) {
		switch service := hook.Service(); {
		case service == nil:
			byURL = append(byURL, hook)
		case service["name"] == t.Service && service["namespace"] == t.Namespace:
			exact = append(exact, hook)
		case service["name"] == t.Service:
			sameName = append(sameName, hook)
		}
	}
	switch {
	case exact != nil:
		return exact
	case sameName != nil:
		return sameName
	}
	return byURL
}

// EditHooks lets edit change each of the target's hooks.
func (t *Target) EditHooks(ctx context.Context, c *kube.Client, edit func(kube.Hook)) error {
	for _, registration := range t.Hooks {
		object := kube.Named(registration.Kind, "", registration.Name)
		err := c.Update(ctx, object, func() error {
			for _, hook := range t.hooksIn(object) {
				edit(hook)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *Target) setCABundle(ctx context.Context, c *kube.Client, bundle []byte) error {
	return t.EditHooks(ctx, c, func(hook kube.Hook) { hook.ClientConfig["caBundle"] = base64.StdEncoding.EncodeToString(bundle) })
}

func (t *Target) service() *corev1.Service {
	return &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: t.Namespace, Name: t.Service}}
}

func (t *Target) secret() *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: t.Namespace, Name: t.Secret}}
}

func (t *Target) workload() *unstructured.Unstructured {
	return kube.Named(appsv1.SchemeGroupVersion.WithKind(cmp.Or(t.WorkloadKind, "Deployment")), t.Namespace, t.Workload)
}

// readWorkload returns the workload as it is now.
func (t *Target) readWorkload(ctx context.Context, c *kube.Client) (*rollout.Workload, error) {
	workload := t.workload()
	if err := c.Get(ctx, workload); err != nil {
		return nil, err
	}
	return rollout.Of(workload.Object)
}

// killPods deletes those that the workload controls. Its selector is not enough: a
// chart's Jobs and other workloads often carry the same labels.
func (t *Target) killPods(ctx context.Context, c *kube.Client) error {
	workload, err := t.readWorkload(ctx, c)
	if err != nil {
		return err
	}
	pods, err := c.Pods(ctx, t.Namespace, labels.Everything())
	if err != nil {
		return err
	}
	return c.Kill(ctx, lists.Filter(pods, func(pod corev1.Pod) bool {
		owner := rollout.Owner(&pod)
		return owner.Kind == workload.Kind && owner.Name == workload.Name
	})...)
}

type action = func(context.Context, *kube.Client, *Target) error

// thenKillPods makes a change show that running pods would hide.
func thenKillPods(act action) action {
	return func(ctx context.Context, c *kube.Client, t *Target) error {
		if err := act(ctx, c, t); err != nil {
			return err
		}
		return t.killPods(ctx, c)
	}
}
