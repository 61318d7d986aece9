package neighbours

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/fixtures/kube"
)

// The kinds of owner. No controller runs for them, so none will ever act.
var (
	externalSecret = schema.GroupVersionKind{Group: "external-secrets.io", Version: "v1", Kind: "ExternalSecret"}
	platform       = schema.GroupVersionKind{Group: "operator.example.com", Version: "v1", Kind: "Platform"}
)

// addOwner gives one of the backend's objects to a custom resource.
func (s *site) addOwner(ctx context.Context, kind schema.GroupVersionKind, controller bool, owned *unstructured.Unstructured) error {
	if err := s.others.Get(ctx, owned); err != nil {
		return err
	}
	// Then the owner is part of the story, and the scenario says what a person may overrule.
	if len(owned.GetOwnerReferences()) > 0 {
		return errUnfit
	}
	crd := fixtures.App{Name: "owners", Namespace: "owners", Group: kind.Group}.CRD(kind.Kind, kind.Version)
	if err := s.others.Create(ctx, crd); err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	owner := kube.Named(kind, s.app.Namespace, "main")
	if err := s.others.Store(ctx, owner); err != nil {
		return err
	}
	err := edit(ctx, s, owned, func(owned *unstructured.Unstructured) {
		reference := metav1.NewControllerRef(owner, kind)
		reference.Controller = &controller
		owned.SetOwnerReferences([]metav1.OwnerReference{*reference})
	})
	if err != nil {
		return err
	}
	s.keepUnwritten(owner)
	s.keepUnwritten(owned)
	return nil
}

func (s *site) addAutoscaler(ctx context.Context) error {
	replicas := func(ctx context.Context) (string, error) {
		deployment := s.deployment()
		if err := s.others.Get(ctx, deployment); err != nil {
			return "", err
		}
		return fmt.Sprint(*deployment.Spec.Replicas), nil
	}
	if _, err := replicas(ctx); err != nil {
		return err
	}
	s.keep("the autoscaler's number of replicas", replicas)
	return s.place(ctx, &autoscalingv2.HorizontalPodAutoscaler{ObjectMeta: s.meta(s.app.Name), Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
		ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: s.app.Name},
		MaxReplicas:    5,
	}})
}

// addBudget protects the backend's pods. One that is short of pods already must
// not lose another.
func (s *site) addBudget(ctx context.Context, minAvailable int) error {
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: s.meta(s.app.Name), Spec: policyv1.PodDisruptionBudgetSpec{
		MinAvailable: new(intstr.FromInt(minAvailable)), Selector: &metav1.LabelSelector{MatchLabels: s.app.Labels()},
	}}
	if err := s.place(ctx, budget); err != nil {
		return err
	}
	s.always(func(first, now []corev1.Pod) string {
		if ready := countReady(now, s.app.Labels()); ready < min(minAvailable, countReady(first, s.app.Labels())) {
			return fmt.Sprintf("the disruption budget asks for %d ready pods, and there were %d", minAvailable, ready)
		}
		return ""
	})
	return s.awaitObserved(ctx, budget, func() int64 { return budget.Status.ObservedGeneration })
}

// pause stops the backend's rollouts, with or without a new version waiting.
func (s *site) pause(ctx context.Context, staged bool) error {
	deployment := s.deployment()
	err := edit(ctx, s, deployment, func(deployment *appsv1.Deployment) {
		deployment.Spec.Paused = true
		if staged {
			stage(&deployment.Spec.Template.Spec)
		}
	})
	if err != nil {
		return err
	}
	s.keepUnwritten(kube.Named(deploymentKind, s.app.Namespace, s.app.Name))
	s.always(func(_, now []corev1.Pod) string {
		for _, pod := range now {
			if slices.ContainsFunc(pod.Spec.Containers[0].Env, isStaged) {
				return "a staged template went live in pod " + pod.Name
			}
		}
		return ""
	})
	return s.awaitObserved(ctx, deployment, func() int64 { return deployment.Status.ObservedGeneration })
}

func (s *site) awaitObserved(ctx context.Context, object kube.Object, observed func() int64) error {
	return kube.Await(ctx, func(ctx context.Context) error {
		err := s.others.Get(ctx, object)
		if err == nil && observed() < object.GetGeneration() {
			err = fmt.Errorf("no controller has seen %T %s yet", object, object.GetName())
		}
		return err
	})
}
