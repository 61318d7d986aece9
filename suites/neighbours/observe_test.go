package neighbours

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenterhook/tenterhook/fixtures/kube"
)

// revisionAnnotation is written by the Deployment controller, in its own time.
const revisionAnnotation = "deployment.kubernetes.io/revision"

func digest(value any) string {
	sum := sha256.Sum256(fmt.Append(nil, value))
	return fmt.Sprintf("%x", sum[:4])
}

// version changes with every write but a controller's of the status, even one
// that was taken back.
func version(object *unstructured.Unstructured) string {
	annotations := object.GetAnnotations()
	delete(annotations, revisionAnnotation)
	content := digest([]any{object.GetUID(), object.GetLabels(), annotations, object.Object["spec"], len(object.GetOwnerReferences())})
	switch kind := object.GetKind(); {
	case kind == "Pod":
		return fmt.Sprintf("pod %s (terminating: %t)", object.GetUID(), object.GetDeletionTimestamp() != nil)
	case object.GetGeneration() > 0 || kind == kube.APIService.Kind:
		return fmt.Sprintf("generation %d (%s)", object.GetGeneration(), content)
	default:
		return "resourceVersion " + object.GetResourceVersion()
	}
}

// read returns nil for an object that is not there.
func (s *site) read(ctx context.Context, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	live := identity(object)
	err := s.others.Get(ctx, live)
	if err == nil {
		return live, nil
	}
	if apierrors.IsNotFound(err) {
		err = nil
	}
	return nil, err
}

func (s *site) keepUnwritten(object *unstructured.Unstructured) {
	s.keep(kube.Describe(object), func(ctx context.Context) (string, error) {
		live, err := s.read(ctx, object)
		if live == nil {
			return "absent", err
		}
		return version(live), nil
	})
}

// place creates neighbours, which must stay as they are.
func (s *site) place(ctx context.Context, objects ...kube.Object) error {
	earlier := len(s.others.Created())
	if err := s.others.Create(ctx, objects...); err != nil {
		return err
	}
	for _, object := range s.others.Created()[earlier:] {
		s.keepUnwritten(object)
	}
	return nil
}

// secretValues observes some keys of the backend's Secret, or all.
func (s *site) secretValues(keys ...string) observer {
	return func(ctx context.Context) (string, error) {
		secret := s.secret()
		if err := s.others.Get(ctx, secret); err != nil && !apierrors.IsNotFound(err) {
			return "", err
		}
		digests := map[string]string{}
		for key, value := range secret.Data {
			if len(keys) == 0 || slices.Contains(keys, key) {
				digests[key] = digest(value)
			}
		}
		return fmt.Sprint(digests), nil
	}
}

// podsOf observes which pods carry some labels, and are not on their way out.
func (s *site) podsOf(set labels.Set) observer {
	return func(ctx context.Context) (string, error) {
		pods, err := s.others.Pods(ctx, s.app.Namespace, set.AsSelector())
		staying := map[string]string{}
		for _, pod := range pods {
			if pod.DeletionTimestamp == nil {
				staying[pod.Name] = digest(pod.UID)
			}
		}
		return fmt.Sprint(staying), err
	}
}

// servicesOf observes which Services send traffic to the pods that carry some labels.
func (s *site) servicesOf(set labels.Set) observer {
	return func(ctx context.Context) (string, error) {
		pods, err := s.others.Pods(ctx, s.app.Namespace, set.AsSelector())
		if err != nil {
			return "", err
		}
		services, err := s.others.CoreV1().Services(s.app.Namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return "", err
		}
		var names []string
		for _, service := range services.Items {
			selector := labels.SelectorFromSet(service.Spec.Selector)
			if !selector.Empty() && slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return selector.Matches(labels.Set(pod.Labels)) }) {
				names = append(names, service.Name)
			}
		}
		return fmt.Sprint(names), nil
	}
}

// matchConditions observes those of every hook here.
func (s *site) matchConditions(ctx context.Context) (string, error) {
	var conditions []any
	for _, object := range slices.Concat(s.registrations(), s.others.Created()) {
		if kind := object.GroupVersionKind(); kind != kube.ValidatingConfiguration && kind != kube.MutatingConfiguration {
			continue
		}
		live, err := s.read(ctx, object)
		if err != nil {
			return "", err
		}
		if live == nil {
			continue
		}
		for _, hook := range kube.Hooks(live) {
			own, _ := hook.Webhook["matchConditions"].([]any)
			conditions = append(conditions, own...)
		}
	}
	return fmt.Sprint(conditions), nil
}

// versions gives, by name, the version of everything that a repair could write.
func (s *site) versions(ctx context.Context) (map[string]string, error) {
	all := map[string]string{}
	for _, kind := range []schema.GroupVersionKind{secretKind, serviceKind, deploymentKind, podKind} {
		resource, _ := meta.UnsafeGuessKindToResource(kind)
		list, err := s.others.Dynamic.Resource(resource).Namespace(s.app.Namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, fmt.Errorf("list %s: %w", resource.Resource, err)
		}
		for _, object := range list.Items {
			all[kube.Describe(&object)] = version(&object)
		}
	}
	for _, object := range s.registrations() {
		live, err := s.read(ctx, object)
		if err != nil {
			return nil, err
		}
		if live != nil {
			all[kube.Describe(live)] = version(live)
		}
	}
	return all, nil
}

// writtenSince names what has been created, changed or deleted.
func (s *site) writtenSince(ctx context.Context, before map[string]string) ([]string, error) {
	now, err := s.versions(ctx)
	if err != nil {
		return nil, err
	}
	either := maps.Clone(before)
	maps.Copy(either, now)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(either)), func(name string) bool { return before[name] == now[name] }), nil
}
