package replay

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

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
	"github.com/tenterhook/tenterhook/internal/rollout"
	"github.com/tenterhook/tenterhook/scenarios"
)

// installer puts a model into a cluster.
type installer struct {
	*scenarios.Stage
	model *model
	certs *reissuer
	// made holds the objects that exist by our doing. No other is ever written.
	made map[string]bool
	// blocking says that the API server has acted on the registrations.
	blocking bool
	// restores let packets through again.
	restores []func(context.Context) error
}

func newInstaller(m *model, stage *scenarios.Stage) *installer {
	return &installer{Stage: stage, model: m, certs: newReissuer(m.snap), made: map[string]bool{}}
}

// install builds everything but the faults that need the hooks in place.
func (in *installer) install(ctx context.Context) error {
	if !in.Cluster.Supports(scenarios.Disposable) {
		return fmt.Errorf("a bundle is a stranger's file, and is replayed only in %s", scenarios.Disposable)
	}
	return inOrder(ctx, in.createNamespaces, in.createHistory, in.putSecrets, in.putWorkloads, in.createDefinitions, in.awaitWorkloads, in.putRegistrations)
}

func inOrder(ctx context.Context, steps ...func(context.Context) error) error {
	for _, step := range steps {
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
func (in *installer) put(ctx context.Context, object kube.Object) error {
	if !in.made[idOf(object)] {
		in.made[idOf(object)] = true
		return in.Client.Create(ctx, object)
	}
	wanted := reflect.ValueOf(object.DeepCopyObject()).Elem()
	return in.Client.Update(ctx, object, func() error {
		for _, name := range []string{"Spec", "Data", "Immutable", "Webhooks"} {
			if field := wanted.FieldByName(name); field.IsValid() {
				reflect.ValueOf(object).Elem().FieldByName(name).Set(field)
			}
		}
		return nil
	})
}

func (in *installer) putSecret(ctx context.Context, s *snapshot.Secret) error {
	object, err := secretObject(s, in.certs)
	switch {
	case err != nil:
		return err
	case !s.Absent:
		return in.put(ctx, object)
	case in.made[idOf(object)]:
		delete(in.made, idOf(object))
		return in.Client.Delete(ctx, object)
	}
	return nil
}

func (in *installer) putSecrets(ctx context.Context) error {
	for _, n := range in.model.namespaces() {
		for _, secret := range n.Secrets {
			if err := in.putSecret(ctx, secret); err != nil {
				return err
			}
		}
	}
	return nil
}

func (in *installer) createNamespaces(ctx context.Context) error {
	for _, n := range in.model.namespaces() {
		if n.Name != in.model.sandbox && !hasObjects(n) {
			continue
		}
		// Some namespaces come with every cluster.
		if err := in.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: n.Name}}); err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
		objects := in.model.accountIn(n.Name)
		for _, service := range n.Services {
			if !service.Absent {
				objects = append(objects, in.model.serviceObject(service))
			}
		}
		if slices.Contains(in.model.cutOff, n.Name) {
			for _, policy := range n.Policies {
				spec := networkingv1.NetworkPolicySpec{PodSelector: policy.PodSelector, Ingress: policy.Ingress}
				objects = append(objects, &networkingv1.NetworkPolicy{ObjectMeta: metaOf(policy.Meta), Spec: *spec.DeepCopy()})
			}
		}
		if err := in.Client.Create(ctx, objects...); err != nil {
			return err
		}
		for _, s := range n.Secrets {
			// It may have to hold an earlier certificate first.
			mutable := *s
			mutable.Immutable = false
			if err := in.putSecret(ctx, &mutable); err != nil {
				return err
			}
		}
	}
	return nil
}

// createHistory plays what came before the capture: an earlier revision, and pods
// that started when their Secret held something else.
func (in *installer) createHistory(ctx context.Context) error {
	for _, s := range in.model.standIns {
		if s.upgraded {
			if err := in.createRevision(ctx, s); err != nil {
				return err
			}
		}
		replicas := int32(0)
		for _, group := range s.stale {
			replicas += group.replicas
			if err := in.putSecret(ctx, holding(s.programs[0].secret, group.chain)); err != nil {
				return err
			}
			if err := in.putWorkload(ctx, s, replicas); err != nil {
				return err
			}
			if err := in.awaitPods(ctx, s, replicas, arrived[serving]); err != nil {
				return err
			}
		}
	}
	return nil
}

// createRevision leaves a ReplicaSet with the right image, and no pod.
func (in *installer) createRevision(ctx context.Context, s *standIn) error {
	earlier := *s
	earlier.image = server.ServingImage
	if err := in.putWorkload(ctx, &earlier, 0); err != nil {
		return err
	}
	return kube.Await(ctx, func(ctx context.Context) error {
		deployments, err := rollout.List(ctx, in.Client.Dynamic, s.Namespace, "deployments")
		if slices.ContainsFunc(deployments, func(d *rollout.Workload) bool { return !d.Observed() }) {
			err = fmt.Errorf("%s has no ReplicaSet yet", s)
		}
		return err
	})
}

// putWorkload has the stand-ins' ServiceAccount play a workload's owner, for fix leaves
// to any owner what is its own.
func (in *installer) putWorkload(ctx context.Context, s *standIn, replicas int32) error {
	object := s.object(in.Cluster, replicas)
	if s.Owner != nil {
		owner := kube.Named(corev1.SchemeGroupVersion.WithKind("ServiceAccount"), s.Namespace, account)
		if err := in.Client.Get(ctx, owner); err != nil {
			return err
		}
		object.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())})
	}
	return in.put(ctx, object)
}

func (s *standIn) waitsForHooks() bool { return s.state == refused || s.state == noRootCA }

// putWorkloads gives no pod to a workload that a hook is to block, until that is called.
func (in *installer) putWorkloads(ctx context.Context) error {
	for _, s := range in.model.standIns {
		replicas := s.replicas
		if s.waitsForHooks() && !in.blocking {
			replicas = 0
		}
		if err := in.putWorkload(ctx, s, replicas); err != nil {
			return err
		}
	}
	return nil
}

func hasContainer(match func(corev1.ContainerStatus) bool) func(corev1.Pod) bool {
	return func(pod corev1.Pod) bool { return slices.ContainsFunc(pod.Status.ContainerStatuses, match) }
}

// arrived tells, for each state, that a pod has got as far as it will.
var arrived = map[state]func(corev1.Pod) bool{
	serving:       func(pod corev1.Pod) bool { return rollout.Ready(&pod) },
	noCertificate: hasContainer(func(corev1.ContainerStatus) bool { return true }),
	unschedulable: kube.Unschedulable,
	unpullable: hasContainer(func(c corev1.ContainerStatus) bool {
		return c.State.Waiting != nil && c.State.Waiting.Reason == "ErrImageNeverPull"
	}),
	crashing: hasContainer(func(c corev1.ContainerStatus) bool { return c.RestartCount > 0 || c.State.Terminated != nil }),
	unready:  hasContainer(func(c corev1.ContainerStatus) bool { return c.State.Running != nil }),
}

func (in *installer) awaitPods(ctx context.Context, s *standIn, want int32, match func(corev1.Pod) bool) error {
	return kube.Await(ctx, func(ctx context.Context) error {
		pods, err := in.Client.Pods(ctx, s.Namespace, labels.SelectorFromSet(s.PodLabels))
		if got := len(lists.Filter(pods, match)); err == nil && got < int(want) {
			err = fmt.Errorf("%d of the %d pods that stand in for %s have got as far as the captured ones", got, want, s)
		}
		return err
	})
}

func (in *installer) awaitWorkloads(ctx context.Context) error {
	for _, s := range in.model.standIns {
		if !s.waitsForHooks() {
			if err := in.awaitPods(ctx, s, s.replicas, arrived[s.state]); err != nil {
				return err
			}
		}
	}
	for _, namespace := range in.Namespaces() {
		if err := kube.Await(ctx, func(ctx context.Context) error { return in.Client.Settled(ctx, namespace) }); err != nil {
			return err
		}
		// A hook on ConfigMaps must not keep this from the pods that a repair starts.
		if err := in.Client.AwaitRootCA(ctx, namespace); err != nil {
			return err
		}
	}
	return nil
}

func (in *installer) createDefinitions(ctx context.Context) error {
	for _, crd := range in.model.plainDefinitions() {
		if err := in.put(ctx, definition(metav1.ObjectMeta{}, crd)); err != nil {
			return err
		}
	}
	for _, r := range in.model.requests {
		if r.hook.CRD != nil {
			if err := in.storeExample(ctx, r); err != nil {
				return err
			}
		}
	}
	return nil
}

func (in *installer) putConverter(ctx context.Context, hook *snapshot.Hook, crd *snapshot.CRD) error {
	config, err := clientConfig(hook, in.certs)
	if err != nil {
		return err
	}
	return in.put(ctx, in.model.converter(hook, crd, config))
}

// storeExample stores an object while that needs no converter.
func (in *installer) storeExample(ctx context.Context, r *request) error {
	crd := r.hook.CRD
	if err := in.putConverter(ctx, r.hook, storingIn(crd, r.storedIn)); err != nil {
		return err
	}
	if err := in.Client.Store(ctx, r.example(r.storedIn)); err != nil || hasVersion(crd, r.storedIn) {
		return err
	}
	// The API server lets a version go only once it is told that nothing is stored in it.
	if err := in.putConverter(ctx, r.hook, withVersion(crd, r.storedIn)); err != nil {
		return err
	}
	status, _ := json.Marshal(map[string]any{"status": map[string]any{"storedVersions": []string{backend.StorageVersion(crd)}}}) // Plain data.
	_, err := in.Client.Dynamic.Resource(apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")).
		Patch(ctx, r.hook.Object, types.MergePatchType, status, metav1.PatchOptions{}, "status")
	if err != nil {
		return fmt.Errorf("drop version %s of %s: %w", r.storedIn, r.hook.Object, err)
	}
	return nil
}

func (in *installer) putRegistrations(ctx context.Context) error {
	objects, err := in.model.registrations(in.certs)
	for _, object := range objects {
		if err := in.put(ctx, object); err != nil {
			return err
		}
	}
	return err
}

// injectFaults adds the faults that need the hooks in place.
func (r *run) injectFaults(ctx context.Context) error {
	for _, namespace := range r.model.cutOff {
		restore, err := r.Cluster.DropPackets(ctx, namespace)
		if err != nil {
			return err
		}
		r.restores = append(r.restores, restore)
	}
	if !slices.ContainsFunc(r.model.standIns, (*standIn).waitsForHooks) {
		return nil
	}
	// The API server takes a moment to act on a new registration.
	r.compareCalls(ctx, scenarioPatience)
	r.blocking = true
	for _, s := range r.model.standIns {
		if s.state == noRootCA {
			rootCA := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: snapshot.RootCA}}
			if err := r.Client.Delete(ctx, rootCA); err != nil && !apierrors.IsNotFound(err) {
				return err
			}
		}
	}
	return r.putWorkloads(ctx)
}

// giveClusterIPs creates the hooks' headless Services again, as no update can do that.
func (in *installer) giveClusterIPs(ctx context.Context) error {
	for _, r := range in.model.requests {
		if service := backend.FindService(in.model.snap, r.hook.Service.String()); headless(service) {
			service.ClusterIP = ""
			if err := in.Client.Delete(ctx, in.model.serviceObject(service)); err != nil {
				return err
			}
			if err := in.Client.Create(ctx, in.model.serviceObject(service)); err != nil {
				return err
			}
		}
	}
	return nil
}
