package node

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/tenterhook/tenterhook/harness/local/internal/network"
)

// report patches what has changed since the last report, which leaves other
// writers' conditions alone.
func (w *worker) report(ctx context.Context, status corev1.PodStatus) error {
	w.publish()
	if equality.Semantic.DeepEqual(status, w.reported) {
		return nil
	}
	before, err := json.Marshal(corev1.Pod{Status: w.reported})
	if err != nil {
		return err
	}
	// The UID keeps the patch off a successor of the same name.
	after, err := json.Marshal(corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: w.uid}, Status: status})
	if err != nil {
		return err
	}
	patch, err := strategicpatch.CreateTwoWayMergePatch(before, after, corev1.Pod{})
	if err != nil {
		return err
	}
	_, err = w.pods().Patch(ctx, w.name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("report the status: %w", err)
	}
	w.reported = status
	return nil
}

// publish lets the kubelet's server find whatever the status is about to show.
func (w *worker) publish() {
	view := &sandbox{containers: map[string]container{}}
	if !w.finished {
		view.ip = w.ip
	}
	for _, c := range w.containers {
		view.containers[c.spec.Name] = *c
	}
	w.sandbox.Store(view)
}

func (w *worker) status() corev1.PodStatus {
	if w.startTime.IsZero() {
		w.startTime = metav1.Now()
	}
	status := corev1.PodStatus{
		Phase:     w.phase(),
		StartTime: new(w.startTime),
		HostIP:    network.NodeIP,
		HostIPs:   []corev1.HostIP{{IP: network.NodeIP}},
	}
	ip := w.ip
	if w.pod.Spec.HostNetwork {
		ip = nodeIP
	}
	if ip.IsValid() {
		status.PodIP, status.PodIPs = ip.String(), []corev1.PodIP{{IP: ip.String()}}
	}
	var incomplete, unready []string
	for _, c := range w.containers {
		s := c.status(len(w.pod.Spec.InitContainers) > 0)
		if c.init {
			status.InitContainerStatuses = append(status.InitContainerStatuses, s)
		} else {
			status.ContainerStatuses = append(status.ContainerStatuses, s)
		}
		if c.init && !c.initialized {
			incomplete = append(incomplete, s.Name)
		}
		if !s.Ready && (!c.init || c.sidecar()) {
			unready = append(unready, s.Name)
		}
	}
	reason, message := "ContainersNotReady", fmt.Sprintf("containers with unready status: %v", unready)
	switch status.Phase {
	case corev1.PodSucceeded:
		reason, message = "PodCompleted", ""
	case corev1.PodFailed:
		reason, message = "PodFailed", ""
	}
	ready := w.condition(corev1.PodReady, len(unready) == 0, reason, message)
	if gates := w.closedGates(); len(unready) == 0 && gates != "" {
		ready = w.condition(corev1.PodReady, false, "ReadinessGatesNotReady", gates)
	}
	status.Conditions = []corev1.PodCondition{
		w.condition(corev1.PodReadyToStartContainers, w.ip.IsValid() && !w.finished, "", ""),
		w.condition(corev1.PodInitialized, len(incomplete) == 0, "ContainersNotInitialized", fmt.Sprintf("containers with incomplete status: %v", incomplete)),
		ready,
		w.condition(corev1.ContainersReady, len(unready) == 0, reason, message),
	}
	if !w.bound {
		status.Conditions = append(status.Conditions, w.condition(corev1.PodScheduled, true, "", ""))
	}
	return status
}

// condition uses the reason and message only if the condition does not hold.
func (w *worker) condition(kind corev1.PodConditionType, holds bool, reason, message string) corev1.PodCondition {
	condition := corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}
	if !holds {
		condition.Status, condition.Reason, condition.Message = corev1.ConditionFalse, reason, message
	}
	for _, old := range w.reported.Conditions {
		if old.Type == kind && old.Status == condition.Status {
			condition.LastTransitionTime = old.LastTransitionTime
		}
	}
	return condition
}

func (w *worker) closedGates() string {
	var closed []string
	conditions := w.pod.Status.Conditions
	for _, gate := range w.pod.Spec.ReadinessGates {
		switch i := slices.IndexFunc(conditions, func(c corev1.PodCondition) bool { return c.Type == gate.ConditionType }); {
		case i < 0:
			closed = append(closed, fmt.Sprintf("corresponding condition of pod readiness gate %q does not exist.", gate.ConditionType))
		case conditions[i].Status != corev1.ConditionTrue:
			closed = append(closed, fmt.Sprintf("the status of pod readiness gate %q is not \"True\", but %v", gate.ConditionType, conditions[i].Status))
		}
	}
	return strings.Join(closed, ", ")
}

func (w *worker) phase() corev1.PodPhase {
	var unstarted, live, failed bool
	for _, c := range w.containers {
		done := w.finished || c.done(w.pod.Spec.RestartPolicy)
		succeeded := c.seen.exit != nil && c.seen.exit.ExitCode == 0
		switch {
		case c.sidecar():
		case c.init && done && !succeeded:
			return corev1.PodFailed
		case done:
			failed = failed || !succeeded
		case c.current == nil:
			unstarted = true
		default:
			live = true
		}
	}
	switch {
	case unstarted:
		return corev1.PodPending
	case live:
		return corev1.PodRunning
	case failed:
		return corev1.PodFailed
	}
	return corev1.PodSucceeded
}

func (c *container) status(podHasInit bool) corev1.ContainerStatus {
	s := corev1.ContainerStatus{Name: c.spec.Name, Image: c.spec.Image, RestartCount: c.restarts, Started: new(c.seen.started), Ready: c.seen.ready}
	if c.init && !c.sidecar() {
		s.Ready = c.initialized
	}
	if c.current != nil {
		s.ContainerID, s.Image, s.ImageID = c.current.id, c.current.image, imageID(c.current.image)
	}
	if last := c.last(); last != nil {
		s.LastTerminationState.Terminated = last.state().exit
	}
	switch {
	case c.waiting != nil:
		s.State.Waiting = c.waiting
	case c.current == nil && podHasInit:
		s.State.Waiting = &corev1.ContainerStateWaiting{Reason: "PodInitializing"}
	case c.current == nil:
		s.State.Waiting = &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}
	case c.seen.exit != nil:
		s.State.Terminated = c.seen.exit
	default:
		s.State.Running = &corev1.ContainerStateRunning{StartedAt: c.current.startedAt}
	}
	return s
}

// last is the instance that lastState and `logs --previous` speak of.
func (c *container) last() *instance {
	if c.waiting != nil {
		return c.current
	}
	return c.previous
}
