package node

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"
)

// reminder keeps the events of a stuck pod from expiring.
const reminder = 2 * time.Minute

// recorder has two queues, so that a burst of healthy pods can neither delay a
// warning nor crowd it out.
type recorder struct{ normal, warnings record.EventRecorder }

func (n *Node) newRecorder(ctx context.Context, source corev1.EventSource) recorder {
	queue := func() record.EventRecorder {
		events := record.NewBroadcaster(record.WithContext(ctx))
		events.StartRecordingToSink(&corev1client.EventSinkImpl{Interface: n.client.CoreV1().Events("")})
		return events.NewRecorder(scheme.Scheme, source).WithLogger(klog.FromContext(ctx))
	}
	return recorder{queue(), queue()}
}

func (r recorder) note(subject runtime.Object, reason, message string) {
	r.normal.Event(subject, corev1.EventTypeNormal, reason, message)
}

func (r recorder) warn(subject runtime.Object, reason, message string) {
	r.warnings.Event(subject, corev1.EventTypeWarning, reason, message)
}

// subject refers to a container in an event.
func (w *worker) subject(c *container) *corev1.ObjectReference {
	field := "containers"
	if c.init {
		field = "initContainers"
	}
	return &corev1.ObjectReference{
		APIVersion: "v1", Kind: "Pod", Namespace: w.namespace, Name: w.name, UID: w.uid,
		FieldPath: "spec." + field + "{" + c.spec.Name + "}",
	}
}

func (w *worker) event(c *container, reason, message string) {
	w.node.kubelet.note(w.subject(c), reason, message)
}

// warnThrottled records a warning about a lasting state, but not at every sync.
func (w *worker) warnThrottled(source recorder, subject runtime.Object, reason, message string) {
	if time.Since(w.lastWarned[message]) >= reminder {
		w.lastWarned[message] = time.Now()
		source.warn(subject, reason, message)
	}
	w.wakeAt(w.lastWarned[message].Add(reminder))
}
