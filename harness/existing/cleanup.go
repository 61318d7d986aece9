package existing

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tenterhook/tenterhook/internal/kubeconfig"
)

const (
	cleanupTimeout = 5 * time.Minute
	// stepPatience is how long a step may hold up the next, which it only eases.
	stepPatience = 20 * time.Second
	pollInterval = 250 * time.Millisecond
)

// Remove finishes the clean-up of a run that was killed or blocked, given the
// directory of its [harness.Cluster.Kubeconfig]. The directory itself stays.
func Remove(ctx context.Context, dir string) error {
	if l, err := loadLedger(dir); err != nil || len(l.Created)+len(l.Unanswered) == 0 {
		return err
	}
	config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(dir, kubeconfigFile))
	if err != nil {
		return fmt.Errorf("read the kubeconfig in %s: %w", dir, err)
	}
	if err := kubeconfig.LogIn(ctx, config); err != nil {
		return fmt.Errorf("log in to %s: %w; if that cluster is gone for good, delete %s", config.Host, err, dir)
	}
	// The cluster may be long gone, which is not worth waiting out.
	asking, cancel := context.WithTimeout(ctx, stepPatience)
	defer cancel()
	if _, err := (Backend{Config: config}).Resolve(asking, ""); err != nil {
		return fmt.Errorf("%w; if that cluster is gone for good, delete %s", err, dir)
	}
	return cleanUp(ctx, config, dir)
}

func cleanUp(ctx context.Context, config *rest.Config, dir string) error {
	ctx, cancel := context.WithTimeout(ctx, cleanupTimeout)
	defer cancel()
	l, err := loadLedger(dir)
	if err != nil {
		return err
	}
	config = rest.CopyConfig(config)
	config.QPS, config.RateLimiter = -1, nil // one request at a time is limit enough
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return err
	}
	s := &sweeper{client: client, blocked: map[ref]string{}}

	var problems []string
	objects := l.Created
	for collection := range sets.New(l.Unanswered...) {
		found, err := s.findLabelled(ctx, collection, filepath.Base(dir))
		if err != nil {
			problems = append(problems, fmt.Sprintf("%s may hold an object of ours: %v", collection, err))
		}
		objects = append(objects, found...)
	}
	s.removeAll(ctx, objects)
	for object, why := range s.blocked {
		problems = append(problems, fmt.Sprintf("%s (%s)", object, why))
	}
	if len(problems) == 0 {
		return nil
	}
	slices.Sort(problems)
	return fmt.Errorf("clean-up of %s is blocked by %s; 'tenterhook down' tries again from %s",
		config.Host, strings.Join(problems, "; "), dir)
}

// sweeper deletes objects, and keeps the last reason why each is still there.
type sweeper struct {
	client  dynamic.Interface
	blocked map[ref]string
}

func (s *sweeper) at(r ref) dynamic.ResourceInterface {
	return s.client.Resource(r.Resource).Namespace(r.Namespace)
}

func (s *sweeper) findLabelled(ctx context.Context, collection ref, run string) ([]ref, error) {
	list, err := s.at(collection).List(ctx, metav1.ListOptions{LabelSelector: runLabel + "=" + run})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var found []ref
	for _, item := range list.Items {
		found = append(found, ref{collection.Resource, item.GetNamespace(), item.GetName(), item.GetUID()})
	}
	return found, nil
}

// The steps of a clean-up. Hooks go first: a broken one would block the removal of
// its own backend, and of namespaces that are not ours.
const (
	hooksStep = iota
	crdsStep
	restStep
)

func stepOf(r ref) int {
	switch group := r.Resource.Group; {
	case group == "admissionregistration.k8s.io", group == "apiregistration.k8s.io":
		return hooksStep
	case r.Resource.GroupResource() == crds:
		return crdsStep
	}
	return restStep
}

func (s *sweeper) removeAll(ctx context.Context, objects []ref) {
	for _, object := range objects {
		s.blocked[object] = "no time was left to delete it"
	}
	for step := range restStep + 1 {
		patience := stepPatience
		if step == restStep {
			patience = cleanupTimeout
		}
		// What is not gone when the time is up stays in blocked.
		_ = wait.PollUntilContextTimeout(ctx, pollInterval, patience, true, func(ctx context.Context) (bool, error) {
			done := true
			for object := range s.blocked {
				if stepOf(object) > step {
					continue
				}
				err := s.remove(ctx, object)
				if err == nil {
					delete(s.blocked, object)
					continue
				}
				done = false
				if ctx.Err() == nil {
					s.blocked[object] = err.Error()
				}
			}
			return done, nil
		})
	}
}

// remove returns nil once the object is gone, and otherwise why it is not.
func (s *sweeper) remove(ctx context.Context, r ref) error {
	object, err := s.at(r).Get(ctx, r.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err), err == nil && object.GetUID() != r.UID:
		return nil
	case err != nil:
		return err
	case object.GetDeletionTimestamp() != nil:
		return whyTerminating(object)
	}
	// The API server reads a CRD's objects to delete them, maybe through a dead
	// converter.
	if strategy, _, _ := unstructured.NestedString(object.Object, "spec", "conversion", "strategy"); stepOf(r) == crdsStep && strategy == "Webhook" {
		patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":{"conversion":{"strategy":"None","webhook":null}}}`, r.UID)
		if _, err := s.at(r).Patch(ctx, r.Name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
			return err
		}
	}
	err = s.at(r).Delete(ctx, r.Name, metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &r.UID}, PropagationPolicy: new(metav1.DeletePropagationBackground),
	})
	if err != nil {
		return err
	}
	return errors.New("it is being deleted")
}

// whyTerminating quotes the controller that is at work: a namespace's conditions
// name what is left in it, and a CRD's what failed.
func whyTerminating(object *unstructured.Unstructured) error {
	var reasons []string
	conditions, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions")
	for _, item := range conditions {
		condition, _ := item.(map[string]any)
		kind, _ := condition["type"].(string)
		if condition["status"] == "True" && (kind == "Terminating" || strings.HasPrefix(kind, "Namespace")) {
			reasons = append(reasons, fmt.Sprint(condition["message"]))
		}
	}
	if finalizers := object.GetFinalizers(); len(finalizers) > 0 {
		reasons = append(reasons, "it has the finalizers "+strings.Join(finalizers, ", "))
	}
	if len(reasons) == 0 {
		return errors.New("it is being deleted")
	}
	return errors.New(strings.Join(reasons, "; "))
}
