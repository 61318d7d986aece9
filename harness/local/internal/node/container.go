package node

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// The kubelet's crash-loop back-off. The first restart is immediate.
const (
	firstBackOff = 10 * time.Second
	lastBackOff  = 5 * time.Minute
	backOffReset = 10 * time.Minute
)

// container is one of a pod's containers, across restarts.
type container struct {
	init  bool
	index int
	spec  *corev1.Container

	current, previous *instance
	// seen is the state of current, read once so that one sync has one view.
	seen     instanceState
	restarts int32
	backOff  time.Duration
	// waiting says why no instance can be started.
	waiting *corev1.ContainerStateWaiting
	// pullFailed is when pullImage was found missing.
	pullFailed time.Time
	pullImage  string
	// initialized is set once an init container has let the next one start.
	initialized bool
}

func (c *container) observe() {
	if c.current != nil {
		c.seen = c.current.state()
	}
}

func (c *container) running() bool { return c.current != nil && c.seen.exit == nil }

func (c *container) sidecar() bool {
	return c.init && ptr.Deref(c.spec.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways
}

// done reports whether the container has exited and will not be restarted.
func (c *container) done(policy corev1.RestartPolicy) bool {
	switch {
	case c.seen.exit == nil || c.sidecar():
		return false
	case policy == corev1.RestartPolicyNever:
		return true
	}
	return c.seen.exit.ExitCode == 0 && (c.init || policy == corev1.RestartPolicyOnFailure)
}

func (c *container) wait(reason, message string) {
	c.waiting = &corev1.ContainerStateWaiting{Reason: reason, Message: message}
}

// syncContainer starts or restarts a container if it is due.
func (w *worker) syncContainer(ctx context.Context, c *container) error {
	c.observe()
	if c.running() && c.current.image != c.spec.Image {
		w.event(c, "Killing", "Container "+c.spec.Name+" definition changed, will be restarted")
		c.current.stop()
		c.observe()
	}
	done := c.done(w.pod.Spec.RestartPolicy)
	if c.sidecar() && c.seen.started || done && c.seen.exit.ExitCode == 0 {
		c.initialized = true
	}
	if c.running() || done || w.backingOff(c) || !w.pull(c) {
		return nil
	}
	env, err := w.environment(ctx, c.spec)
	if err != nil {
		c.wait("CreateContainerConfigError", err.Error())
		w.warnThrottled(w.node.kubelet, w.subject(c), "Failed", "Error: "+err.Error())
		return transient(err)
	}
	if c.current != nil {
		c.restarts++
		c.backOff = min(max(2*c.backOff, firstBackOff), lastBackOff)
	}
	w.event(c, "Pulled", fmt.Sprintf("Container image %q already present on machine", c.spec.Image))
	w.event(c, "Created", "Created container: "+c.spec.Name)
	c.previous, c.current, c.waiting = c.current, w.launch(ctx, c, env), nil
	// launch has woken the worker if the container has already exited.
	c.observe()
	return nil
}

func (w *worker) backingOff(c *container) bool {
	exit := c.seen.exit
	if exit == nil {
		return false
	}
	if exit.FinishedAt.Sub(exit.StartedAt.Time) > backOffReset || c.current.image != c.spec.Image {
		c.backOff = 0
	}
	due := exit.FinishedAt.Add(c.backOff)
	if !time.Now().Before(due) {
		return false
	}
	pod := fmt.Sprintf("%s_%s(%s)", w.name, w.namespace, w.uid)
	c.wait("CrashLoopBackOff", fmt.Sprintf("back-off %s restarting failed container=%s pod=%s", c.backOff, c.spec.Name, pod))
	w.warnThrottled(w.node.kubelet, w.subject(c), "BackOff", fmt.Sprintf("Back-off restarting failed container %s in pod %s", c.spec.Name, pod))
	w.wakeAt(due)
	return true
}
