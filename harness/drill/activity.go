package drill

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/rollout"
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
	stuck     []string
	workloads []*rollout.Workload
	// leaving holds the terminating pods.
	leaving []corev1.Pod
}

func (e *environment) activity(ctx context.Context) (a activity, err error) {
	if a.workloads, err = rollout.List(ctx, e.client.Dynamic, metav1.NamespaceAll, "deployments", "statefulsets", "daemonsets"); err != nil {
		return a, err
	}
	pods, err := e.client.Pods(ctx, metav1.NamespaceAll, labels.Everything())
	if err != nil {
		return a, err
	}
	for _, pod := range pods {
		name := "pod " + pod.Namespace + "/" + pod.Name
		switch {
		case pod.DeletionTimestamp != nil:
			a.leaving = append(a.leaving, pod)
			a.busy = cmp.Or(a.busy, name+" is terminating")
		case pod.Status.Phase == corev1.PodSucceeded, rollout.Ready(&pod) && pod.Spec.RestartPolicy == corev1.RestartPolicyAlways:
		default:
			if why := e.obstacle(ctx, &pod); why == "" {
				a.busy = cmp.Or(a.busy, name+" is starting")
			} else if len(a.stuck) < maxStuck {
				a.stuck = append(a.stuck, name+": "+why)
			}
		}
	}
	return a, nil
}

// pendingRollout says which backend still has pods that hide what its next ones will
// do, or returns "". The release's other workloads may do as they like.
func (a activity) pendingRollout(snap *snapshot.Snapshot) string {
	for _, b := range backend.All(snap) {
		for _, w := range a.workloads {
			key := w.Kind + "/" + w.Name
			// Not every replica need be ready: one node may have no room for them.
			if !w.Replaced() && slices.ContainsFunc(b.Pods, func(p *snapshot.Pod) bool { return p.Namespace == w.Namespace && p.Workload == key }) {
				return "the rollout of " + key + " has not finished"
			}
		}
		for _, pod := range a.leaving {
			if b.Service != nil && pod.Namespace == b.Ref.Namespace && backend.Selects(b.Service, pod.Labels) {
				return "pod " + pod.Namespace + "/" + pod.Name + " is terminating"
			}
		}
	}
	return ""
}

// obstacle says why waiting for a pod is in vain, or returns "". No node will be added
// for one that does not fit.
func (e *environment) obstacle(ctx context.Context, pod *corev1.Pod) string {
	if why, _ := rollout.Obstacle(pod); why != "" {
		return why
	}
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		switch state := container.State; {
		case state.Terminated != nil && state.Terminated.ExitCode != 0:
			return fmt.Sprintf("container %s exited with status %d", container.Name, state.Terminated.ExitCode)
		case state.Running != nil && time.Since(state.Running.StartedAt.Time) > startTime:
			return fmt.Sprintf("it is neither ready nor done after %s", startTime)
		}
	}
	switch pod.Status.Phase {
	case corev1.PodFailed:
		return "it has failed"
	case corev1.PodPending:
		return e.missingVolume(ctx, pod)
	}
	return ""
}

// missingVolume names what a pod waits to mount. Its status looks the same as
// during an image pull, and its events outlive their cause.
func (e *environment) missingVolume(ctx context.Context, pod *corev1.Pod) string {
	missing := ""
	need := func(kind, name string, optional *bool) {
		object := kube.Named(corev1.SchemeGroupVersion.WithKind(kind), pod.Namespace, name)
		if missing == "" && !ptr.Deref(optional, false) && apierrors.IsNotFound(e.client.Get(ctx, object)) {
			missing = "it waits for " + kind + " " + name + ", which does not exist"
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
