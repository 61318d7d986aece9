package node

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"github.com/tenterhook/tenterhook/scenarios"
)

const (
	// A call to the API server can fail for as long as a broken hook matches it.
	firstRetry = 20 * time.Millisecond
	lastRetry  = 2 * time.Second
)

// worker takes one pod from creation to deletion, on a goroutine of its own.
type worker struct {
	node            *Node
	uid             types.UID
	namespace, name string

	// Other goroutines use these.
	woken   chan struct{}
	mounted atomic.Bool // false when the volumes have to be read again
	volumes atomic.Pointer[volumes]
	sandbox atomic.Pointer[sandbox]

	pod        *corev1.Pod
	alarm      time.Time
	topics     map[topic]struct{}
	lastWarned map[string]time.Time
	reported   corev1.PodStatus
	tokens     map[string]token

	bound, finished, deleted bool
	startTime                metav1.Time
	ip                       netip.Addr
	// containers has the init containers first.
	containers []*container
}

// sandbox is what the kubelet's server needs of a pod.
type sandbox struct {
	ip         netip.Addr
	containers map[string]container
}

func newWorker(n *Node, pod *corev1.Pod) *worker {
	w := &worker{
		node: n, uid: pod.UID, namespace: pod.Namespace, name: pod.Name, pod: pod,
		woken:      make(chan struct{}, 1),
		topics:     map[topic]struct{}{},
		lastWarned: map[string]time.Time{},
		tokens:     map[string]token{},
	}
	for i := range pod.Spec.InitContainers {
		w.containers = append(w.containers, &container{init: true, index: i})
	}
	for i := range pod.Spec.Containers {
		w.containers = append(w.containers, &container{index: i})
	}
	return w
}

func (w *worker) pods() corev1client.PodInterface { return w.node.client.CoreV1().Pods(w.namespace) }

func (w *worker) wake() {
	select {
	case w.woken <- struct{}{}:
	default:
	}
}

// wakeAt holds until the next sync, which has to ask again.
func (w *worker) wakeAt(t time.Time) {
	if w.alarm.IsZero() || t.Before(w.alarm) {
		w.alarm = t
	}
}

func (w *worker) run(ctx context.Context) {
	defer w.node.forget(w)
	defer w.finish()
	var retry time.Duration
	for ctx.Err() == nil && w.refresh() {
		w.alarm = time.Time{}
		if err := w.sync(ctx); err == nil || ctx.Err() != nil {
			retry = 0
		} else {
			if retry < lastRetry {
				klog.FromContext(ctx).Error(err, "Could not sync pod", "pod", klog.KObj(w.pod))
			}
			retry = min(max(2*retry, firstRetry), lastRetry)
			w.wakeAt(time.Now().Add(retry))
		}
		var alarm <-chan time.Time
		if !w.alarm.IsZero() {
			alarm = time.After(time.Until(w.alarm))
		}
		select {
		case <-ctx.Done():
		case <-w.woken:
		case <-alarm:
		}
	}
}

// refresh takes the pod's latest state, and reports whether it still exists.
func (w *worker) refresh() bool {
	pod, err := w.node.pods.Pods(w.namespace).Get(w.name)
	if err != nil || pod.UID != w.uid || !concernsNode(pod) {
		return false
	}
	if !maps.Equal(pod.Labels, w.pod.Labels) || !maps.Equal(pod.Annotations, w.pod.Annotations) {
		w.mounted.Store(false)
	}
	w.pod = pod
	for _, c := range w.containers {
		if c.init {
			c.spec = &pod.Spec.InitContainers[c.index]
		} else {
			c.spec = &pod.Spec.Containers[c.index]
		}
	}
	return true
}

func (w *worker) sync(ctx context.Context) error {
	switch {
	case w.pod.Spec.NodeName == "" && w.pod.DeletionTimestamp != nil:
		return nil
	case w.pod.Spec.NodeName == "":
		return w.schedule(ctx)
	case w.pod.DeletionTimestamp != nil:
		return w.terminate(ctx)
	}
	var failure error
	if !w.finished {
		w.node.reserve(w.pod)
		failure = w.advance(ctx)
		if phase := w.phase(); phase == corev1.PodSucceeded || phase == corev1.PodFailed {
			w.finish()
		}
	}
	if err := w.report(ctx, w.status()); err != nil {
		return err
	}
	return failure
}

// advance does whatever can be done now towards running every container.
func (w *worker) advance(ctx context.Context) error {
	if !w.ip.IsValid() && !w.admitImages() {
		return nil
	}
	complete, mountErr := w.mount(ctx)
	if !w.ip.IsValid() {
		if !complete {
			return mountErr
		}
		if err := w.attach(); err != nil {
			return err
		}
	}
	for _, c := range w.containers {
		if err := w.syncContainer(ctx, c); err != nil {
			return err
		}
		if c.init && !c.initialized {
			break
		}
	}
	return mountErr
}

func (w *worker) attach() (err error) {
	if w.pod.Spec.HostNetwork || w.pod.Annotations[scenarios.SharedAddressAnnotation] == "true" {
		w.ip = nodeIP
		return nil
	}
	w.ip, err = w.node.Network.AddPod(w.namespace)
	return err
}

// finish stops the containers for good, and frees what the pod held.
func (w *worker) finish() {
	if w.finished {
		return
	}
	w.finished = true
	for _, c := range slices.Backward(w.containers) {
		if c.current != nil {
			c.current.stop()
			c.observe()
			c.waiting = nil
		}
	}
	w.node.Network.RemovePod(w.ip)
	w.node.unreserve(w.uid)
}

// terminate does not use the grace period, since the fixture server ends at once.
func (w *worker) terminate(ctx context.Context) error {
	if w.deleted {
		return nil // A finalizer holds the pod.
	}
	for _, c := range w.containers {
		if c.running() {
			w.event(c, "Killing", "Stopping container "+c.spec.Name)
		}
	}
	w.finish()
	if err := w.report(ctx, w.status()); err != nil {
		return err
	}
	err := w.pods().Delete(ctx, w.name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)),
		Preconditions:      metav1.NewUIDPreconditions(string(w.uid)),
	})
	if w.deleted = err == nil || apierrors.IsNotFound(err); w.deleted {
		return nil
	}
	return err
}
