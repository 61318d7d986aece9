package drill

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/internal/backend"
)

// startTime is how long a container may run before it is ready or, in a Job, done.
// A program that makes its own certificate waits up to 100 s for it to be mounted.
const startTime = 2 * time.Minute

const maxStuck = 5

// activity is what the cluster's pods are doing.
type activity struct {
	// busy tells of a pod that is on its way in or out.
	busy string
	// stuck tells of the first few that cannot start.
	stuck []string
	// rolling holds the workloads that still have old pods, as NAMESPACE/KIND/NAME.
	rolling map[string]bool
	// leaving holds the terminating pods.
	leaving []corev1.Pod
}

func (s *site) activity(ctx context.Context) (a activity, err error) {
	if a.rolling, err = s.rolling(ctx); err != nil {
		return a, err
	}
	pods, err := s.client.Pods(ctx, metav1.NamespaceAll, labels.Everything())
	if err != nil {
		return a, err
	}
	for _, pod := range pods {
		name := "pod " + pod.Namespace + "/" + pod.Name
		switch {
		case pod.DeletionTimestamp != nil:
			a.leaving = append(a.leaving, pod)
			a.busy = cmp.Or(a.busy, name+" is terminating")
		case pod.Status.Phase == corev1.PodSucceeded, kube.Ready(&pod) && pod.Spec.RestartPolicy == corev1.RestartPolicyAlways:
		default:
			if trouble := cmp.Or(trouble(&pod), s.missingVolume(ctx, &pod)); trouble == "" {
				a.busy = cmp.Or(a.busy, name+" is starting")
			} else if len(a.stuck) < maxStuck {
				a.stuck = append(a.stuck, name+" "+trouble)
			}
		}
	}
	return a, nil
}

// unsettled says which backend still has pods that hide what its next ones will
// do, or returns "". The release's other workloads may do as they like.
func (a activity) unsettled(snap *snapshot.Snapshot) string {
	for _, b := range backend.All(snap) {
		for _, pod := range b.Pods {
			if a.rolling[pod.Namespace+"/"+pod.Workload] {
				return "the rollout of " + pod.Workload + " has not finished"
			}
		}
		for _, pod := range a.leaving {
			if b.Service != nil && pod.Namespace == b.Ref.Namespace && b.Service.Selects(pod.Labels) {
				return "pod " + pod.Namespace + "/" + pod.Name + " is terminating"
			}
		}
	}
	return ""
}

// rolling does not ask for every replica to be ready: one node may have no room
// for them.
func (s *site) rolling(ctx context.Context) (map[string]bool, error) {
	rolling := map[string]bool{}
	note := func(kind string, object metav1.Object, observed int64, old bool) {
		rolling[object.GetNamespace()+"/"+kind+"/"+object.GetName()] = old || observed < object.GetGeneration()
	}
	apps, all := s.client.AppsV1(), metav1.ListOptions{}
	deployments, err := apps.Deployments(metav1.NamespaceAll).List(ctx, all)
	if err != nil {
		return nil, fmt.Errorf("list Deployments: %w", err)
	}
	for _, d := range deployments.Items {
		note("Deployment", &d, d.Status.ObservedGeneration, d.Status.UpdatedReplicas < d.Status.Replicas)
	}
	statefulSets, err := apps.StatefulSets(metav1.NamespaceAll).List(ctx, all)
	if err != nil {
		return nil, fmt.Errorf("list StatefulSets: %w", err)
	}
	for _, set := range statefulSets.Items {
		automatic := set.Spec.UpdateStrategy.Type != appsv1.OnDeleteStatefulSetStrategyType
		note("StatefulSet", &set, set.Status.ObservedGeneration, automatic && set.Status.UpdatedReplicas < set.Status.Replicas)
	}
	daemonSets, err := apps.DaemonSets(metav1.NamespaceAll).List(ctx, all)
	if err != nil {
		return nil, fmt.Errorf("list DaemonSets: %w", err)
	}
	for _, set := range daemonSets.Items {
		automatic := set.Spec.UpdateStrategy.Type != appsv1.OnDeleteDaemonSetStrategyType
		note("DaemonSet", &set, set.Status.ObservedGeneration, automatic && set.Status.UpdatedNumberScheduled < set.Status.CurrentNumberScheduled)
	}
	return rolling, nil
}

// trouble says why waiting for a pod is in vain, or returns "".
func trouble(pod *corev1.Pod) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return "cannot be scheduled: " + condition.Message
		}
	}
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		switch state := container.State; {
		case state.Waiting != nil && !slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, state.Waiting.Reason):
			return fmt.Sprintf("waits in %s for container %s (image %s)", state.Waiting.Reason, container.Name, container.Image)
		case state.Terminated != nil && state.Terminated.ExitCode != 0:
			return fmt.Sprintf("has a container %s that exited with status %d", container.Name, state.Terminated.ExitCode)
		// Some programs restart once, to load the certificate that they have made.
		case container.RestartCount > 1 && !container.Ready:
			return fmt.Sprintf("has a container %s that keeps restarting", container.Name)
		case state.Running != nil && time.Since(state.Running.StartedAt.Time) > startTime:
			return fmt.Sprintf("is neither ready nor done after %s", startTime)
		}
	}
	if pod.Status.Phase == corev1.PodFailed {
		return "has failed"
	}
	return ""
}

// missingVolume names what a pod waits to mount. Its status looks the same as
// during an image pull, and its events outlive their cause.
func (s *site) missingVolume(ctx context.Context, pod *corev1.Pod) string {
	if pod.Status.Phase != corev1.PodPending {
		return ""
	}
	missing := ""
	need := func(kind, name string, optional *bool) {
		object := kube.Named(corev1.SchemeGroupVersion.WithKind(kind), pod.Namespace, name)
		if missing == "" && !ptr.Deref(optional, false) && apierrors.IsNotFound(s.client.Get(ctx, object)) {
			missing = "waits for " + kind + " " + name + ", which does not exist"
		}
	}
	for _, volume := range pod.Spec.Volumes {
		switch {
		case volume.Secret != nil:
			need("Secret", volume.Secret.SecretName, volume.Secret.Optional)
		case volume.ConfigMap != nil:
			need("ConfigMap", volume.ConfigMap.Name, volume.ConfigMap.Optional)
		case volume.Projected != nil:
			for _, source := range volume.Projected.Sources {
				if source.Secret != nil {
					need("Secret", source.Secret.Name, source.Secret.Optional)
				} else if source.ConfigMap != nil {
					need("ConfigMap", source.ConfigMap.Name, source.ConfigMap.Optional)
				}
			}
		}
	}
	return missing
}
