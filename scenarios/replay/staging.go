package replay

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/fixtures/server"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/scenarios"
)

// staging is one model on one cluster.
type staging struct {
	*scenarios.Stage
	model *model
	mint  *mint
	// made holds the objects that exist by our doing. No other is ever written.
	made map[string]bool
	// restores let packets through again.
	restores []func(context.Context) error
}

func newStaging(m *model, stage *scenarios.Stage) *staging {
	return &staging{Stage: stage, model: m, mint: newMint(m, time.Now()), made: map[string]bool{}}
}

// install builds everything but the faults that need the hooks in place.
func (st *staging) install(ctx context.Context) error {
	if !st.Cluster.Supports(scenarios.Disposable) {
		return fmt.Errorf("a bundle is a stranger's file, and is replayed only in %s", scenarios.Disposable)
	}
	for _, step := range []func(context.Context) error{
		st.createNamespaces, st.createHistory, st.createWorkloads, st.createDefinitions, st.awaitWorkloads, st.register,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func idOf(object kube.Object) string {
	return fmt.Sprintf("%T %s/%s", object, object.GetNamespace(), object.GetName())
}

// put creates an object, or gives one that it created earlier the same contents.
func (st *staging) put(ctx context.Context, object kube.Object) error {
	if !st.made[idOf(object)] {
		st.made[idOf(object)] = true
		return st.Client.Create(ctx, object)
	}
	wanted := reflect.ValueOf(object.DeepCopyObject()).Elem()
	return st.Client.Update(ctx, object, func() error {
		for _, name := range []string{"Spec", "Data", "Immutable"} {
			if field := wanted.FieldByName(name); field.IsValid() {
				reflect.ValueOf(object).Elem().FieldByName(name).Set(field)
			}
		}
		return nil
	})
}

func (st *staging) putSecret(ctx context.Context, s *secret) error {
	object, err := s.object(st.mint)
	switch {
	case err != nil:
		return err
	case s.values != nil:
		return st.put(ctx, object)
	case st.made[idOf(object)]:
		delete(st.made, idOf(object))
		return st.Client.Delete(ctx, object)
	}
	return nil
}

func (st *staging) createNamespaces(ctx context.Context) error {
	for _, n := range st.model.namespaces() {
		if n.Name != st.model.sandbox && !inhabited(n) {
			continue
		}
		// Some namespaces come with every cluster.
		if err := st.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: n.Name}}); err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
		objects := st.model.accountIn(n.Name)
		for _, service := range n.Services {
			if !service.Absent {
				objects = append(objects, st.model.serviceObject(service))
			}
		}
		if slices.Contains(st.model.cutOff, n.Name) {
			for _, policy := range n.Policies {
				spec := networkingv1.NetworkPolicySpec{PodSelector: policy.PodSelector, Ingress: policy.Ingress}
				objects = append(objects, &networkingv1.NetworkPolicy{ObjectMeta: metaOf(policy.Meta), Spec: *spec.DeepCopy()})
			}
		}
		if err := st.Client.Create(ctx, objects...); err != nil {
			return err
		}
		for _, s := range st.model.secretsOf(n.Name) {
			// It may have to hold an earlier certificate first.
			mutable := *s
			mutable.immutable = false
			if err := st.putSecret(ctx, &mutable); err != nil {
				return err
			}
		}
	}
	return nil
}

// createHistory plays what came before the capture: an earlier revision, and pods
// that started when their Secret held something else.
func (st *staging) createHistory(ctx context.Context) error {
	for _, s := range st.model.standIns {
		if s.upgraded {
			if err := st.createRevision(ctx, s); err != nil {
				return err
			}
		}
		so, src := revision{image: s.image}, s.programs[0].source
		for _, wave := range s.waves {
			so.replicas += wave.replicas
			if err := st.putSecret(ctx, src.serving(wave.chain)); err != nil {
				return err
			}
			if err := st.put(ctx, s.object(st.Cluster, so)); err != nil {
				return err
			}
			if err := st.awaitPods(ctx, s, so.replicas, isReady); err != nil {
				return err
			}
		}
	}
	for _, s := range st.model.secrets {
		if s.immutable || slices.ContainsFunc(st.model.standIns, func(w *standIn) bool { return len(w.waves) > 0 && w.programs[0].source.secret == s }) {
			if err := st.putSecret(ctx, s); err != nil {
				return err
			}
		}
	}
	return nil
}

// createRevision leaves a ReplicaSet with the right image, and no pod.
func (st *staging) createRevision(ctx context.Context, s *standIn) error {
	deployment := s.object(st.Cluster, revision{image: server.ServingImage}).(*appsv1.Deployment)
	if err := st.put(ctx, deployment); err != nil {
		return err
	}
	return kube.Await(ctx, func(ctx context.Context) error {
		err := st.Client.Get(ctx, deployment)
		if err == nil && deployment.Status.ObservedGeneration == 0 {
			err = fmt.Errorf("%s has no ReplicaSet yet", s)
		}
		return err
	})
}

func (s *standIn) waitsForHooks() bool { return s.state == refused || s.state == rootless }

func (st *staging) createWorkloads(ctx context.Context) error {
	for _, s := range st.model.standIns {
		r := s.captured()
		if s.waitsForHooks() {
			r.replicas = 0
		}
		object := s.object(st.Cluster, r)
		if err := st.put(ctx, object); err != nil {
			return err
		}
		if s.Owner != nil {
			if err := st.setOwner(ctx, object); err != nil {
				return err
			}
		}
	}
	return nil
}

// setOwner has the stand-ins' ServiceAccount play a workload's owner, for fix leaves
// to any owner what is its own.
func (st *staging) setOwner(ctx context.Context, workload kube.Object) error {
	owner := kube.Named(corev1.SchemeGroupVersion.WithKind("ServiceAccount"), workload.GetNamespace(), account)
	if err := st.Client.Get(ctx, owner); err != nil {
		return err
	}
	return st.Client.Update(ctx, workload, func() error {
		workload.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())})
		return nil
	})
}

func isReady(pod corev1.Pod) bool { return kube.Ready(&pod) }

func hasContainer(match func(corev1.ContainerStatus) bool) func(corev1.Pod) bool {
	return func(pod corev1.Pod) bool { return slices.ContainsFunc(pod.Status.ContainerStatuses, match) }
}

// arrived tells, for each state, that a pod has got as far as it will.
var arrived = map[state]func(corev1.Pod) bool{
	serving:       isReady,
	unprovided:    hasContainer(func(corev1.ContainerStatus) bool { return true }),
	unschedulable: kube.Unschedulable,
	unpullable: hasContainer(func(c corev1.ContainerStatus) bool {
		return c.State.Waiting != nil && c.State.Waiting.Reason == "ErrImageNeverPull"
	}),
	crashing: hasContainer(func(c corev1.ContainerStatus) bool { return c.RestartCount > 0 || c.State.Terminated != nil }),
	unready:  hasContainer(func(c corev1.ContainerStatus) bool { return c.State.Running != nil }),
}

func (st *staging) awaitPods(ctx context.Context, s *standIn, want int32, match func(corev1.Pod) bool) error {
	return kube.Await(ctx, func(ctx context.Context) error {
		pods, err := st.Client.Pods(ctx, s.Namespace, labels.SelectorFromSet(s.PodLabels))
		if got := len(lists.Filter(pods, match)); err == nil && got < int(want) {
			err = fmt.Errorf("%d of the %d pods that stand in for %s have got as far as the captured ones", got, want, s)
		}
		return err
	})
}

func (st *staging) awaitWorkloads(ctx context.Context) error {
	for _, s := range st.model.standIns {
		if !s.waitsForHooks() {
			if err := st.awaitPods(ctx, s, s.replicas, arrived[s.state]); err != nil {
				return err
			}
		}
	}
	for _, namespace := range st.Namespaces() {
		if err := kube.Await(ctx, func(ctx context.Context) error { return st.Client.Settled(ctx, namespace) }); err != nil {
			return err
		}
		// A hook on ConfigMaps must not keep this from the pods that a repair starts.
		if err := st.Client.AwaitRootCA(ctx, namespace); err != nil {
			return err
		}
	}
	return nil
}

func (st *staging) createDefinitions(ctx context.Context) error {
	for _, crd := range st.model.plainDefinitions() {
		if err := st.put(ctx, definition(metav1.ObjectMeta{}, crd)); err != nil {
			return err
		}
	}
	for _, hook := range st.model.snap.Hooks {
		var err error
		if s := st.model.subjectOf(hook); hook.CRD != nil && s != nil {
			err = st.createWithObject(ctx, s)
		} else if hook.CRD != nil {
			err = st.putConverter(ctx, hook, hook.CRD)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (st *staging) putConverter(ctx context.Context, hook *snapshot.Hook, crd *snapshot.CRD) error {
	object, err := st.model.converterDefinition(hook, crd, st.mint)
	if err != nil {
		return err
	}
	return st.put(ctx, object)
}

// createWithObject stores an object while that needs no converter, and then
// brings the CRD up to the capture.
func (st *staging) createWithObject(ctx context.Context, s *subject) error {
	crd := s.hook.CRD
	if err := st.putConverter(ctx, s.hook, storingIn(crd, s.storedIn)); err != nil {
		return err
	}
	if err := st.Client.Store(ctx, s.example(s.storedIn)); err != nil {
		return err
	}
	if !hasVersion(crd, s.storedIn) {
		// The API server lets a version go only once it is told that nothing is stored in it.
		if err := st.putConverter(ctx, s.hook, storingIn(storingIn(crd, s.storedIn), backend.StorageVersion(crd))); err != nil {
			return err
		}
		status, _ := json.Marshal(map[string]any{"status": map[string]any{"storedVersions": []string{backend.StorageVersion(crd)}}}) // Plain data.
		_, err := st.Client.Dynamic.Resource(apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")).
			Patch(ctx, s.hook.Object, types.MergePatchType, status, metav1.PatchOptions{}, "status")
		if err != nil {
			return fmt.Errorf("drop version %s of %s: %w", s.storedIn, s.hook.Object, err)
		}
	}
	return st.putConverter(ctx, s.hook, crd)
}

func (st *staging) register(ctx context.Context) error {
	objects, err := st.model.registrations(st.mint)
	if err != nil {
		return err
	}
	return st.Client.Create(ctx, objects...)
}

// disturb adds the faults that need the hooks in place.
func (st *staging) disturb(ctx context.Context) error {
	for _, namespace := range st.model.cutOff {
		restore, err := st.Cluster.DropPackets(ctx, namespace)
		if err != nil {
			return err
		}
		st.restores = append(st.restores, restore)
	}
	waiting := lists.Filter(st.model.standIns, (*standIn).waitsForHooks)
	if len(waiting) > 0 {
		// The API server takes a moment to act on a new registration.
		st.compareCalls(ctx, scenarioPatience)
	}
	for _, s := range waiting {
		if s.state == rootless {
			rootCA := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: snapshot.RootCA}}
			if err := st.Client.Delete(ctx, rootCA); err != nil && !apierrors.IsNotFound(err) {
				return err
			}
		}
		if err := st.put(ctx, s.object(st.Cluster, s.captured())); err != nil {
			return err
		}
	}
	return nil
}
