package node

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/resource"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/tenterhook/tenterhook/harness/local/internal/network"
)

// schedule binds the pod, or records why it does not fit.
func (w *worker) schedule(ctx context.Context) error {
	if w.bound || len(w.pod.Spec.SchedulingGates) > 0 {
		return nil
	}
	w.node.subscribe(w, room)
	node, err := w.node.nodes.Get(network.NodeName)
	if err != nil {
		return err
	}
	if why := w.node.place(ctx, w.pod, node); why != "" {
		message := "0/1 nodes are available: 1 " + why + ". preemption: 0/1 nodes are available: 1 Preemption is not helpful for scheduling."
		w.warnThrottled(w.node.scheduler, w.pod, "FailedScheduling", message)
		return w.report(ctx, corev1.PodStatus{Conditions: []corev1.PodCondition{
			w.condition(corev1.PodScheduled, false, corev1.PodReasonUnschedulable, message),
		}})
	}
	w.node.unsubscribe(w, room)
	if err := w.node.binder.CoreV1().Pods(w.pod.Namespace).Bind(ctx, &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: w.name, UID: w.uid},
		Target:     corev1.ObjectReference{Kind: "Node", Name: node.Name},
	}, metav1.CreateOptions{}); err != nil {
		w.warnThrottled(w.node.scheduler, w.pod, "FailedScheduling", `running Bind plugin "DefaultBinder": `+err.Error())
		return err
	}
	// From here on the PodScheduled condition is the API server's.
	w.bound, w.reported = true, corev1.PodStatus{}
	w.node.scheduler.note(w.pod, "Scheduled", fmt.Sprintf("Successfully assigned %s/%s to %s", w.namespace, w.name, node.Name))
	return nil
}

// place reserves room for a pod, or says in the scheduler's words why not.
func (n *Node) place(ctx context.Context, pod *corev1.Pod, node *corev1.Node) (why string) {
	if why := whyUnschedulable(ctx, pod, node); why != "" {
		return why
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.placed, pod.UID)
	if ports := hostPorts(pod); len(ports) > 0 {
		for _, other := range n.placed {
			if slices.ContainsFunc(hostPorts(other), func(port hostPort) bool { return slices.Contains(ports, port) }) {
				return "node(s) didn't have free ports for the requested pod ports"
			}
		}
	}
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAntiAffinity != nil {
		for _, term := range affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
			if _, applies := node.Labels[term.TopologyKey]; applies && n.hosts(pod.Namespace, term) {
				return "node(s) didn't match pod anti-affinity rules"
			}
		}
	}
	n.placed[pod.UID] = pod
	return ""
}

// reserve counts a pod that runs here, whoever bound it.
func (n *Node) reserve(pod *corev1.Pod) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.placed[pod.UID] = pod
}

func (n *Node) unreserve(uid types.UID) {
	n.mu.Lock()
	_, was := n.placed[uid]
	delete(n.placed, uid)
	n.mu.Unlock()
	if was {
		n.notify(room)
	}
}

func whyUnschedulable(ctx context.Context, pod *corev1.Pod, node *corev1.Node) (why string) {
	logger := klog.FromContext(ctx)
	cordon := &corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
	if node.Spec.Unschedulable && !scheduling.TolerationsTolerateTaint(logger, pod.Spec.Tolerations, cordon, false) {
		return "node(s) were unschedulable"
	}
	binding := func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }
	if taint, found := scheduling.FindMatchingUntoleratedTaint(logger, node.Spec.Taints, pod.Spec.Tolerations, binding, false); found {
		return fmt.Sprintf("node(s) had untolerated taint {%s: %s}", taint.Key, taint.Value)
	}
	if matches, err := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); err != nil || !matches {
		return "node(s) didn't match Pod's node affinity/selector"
	}
	requests := resource.PodRequests(pod, resource.PodResourcesOptions{})
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		if request := requests[name]; request.Cmp(node.Status.Allocatable[name]) > 0 {
			return "Insufficient " + string(name)
		}
	}
	return ""
}

// hosts reports whether the node has a pod that a term selects.
func (n *Node) hosts(namespace string, term corev1.PodAffinityTerm) bool {
	selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
	if err != nil {
		return false
	}
	namespaces := term.Namespaces
	if len(namespaces) == 0 {
		namespaces = []string{namespace}
	}
	for _, other := range n.placed {
		if slices.Contains(namespaces, other.Namespace) && selector.Matches(labels.Set(other.Labels)) {
			return true
		}
	}
	return false
}

type hostPort struct {
	protocol corev1.Protocol
	number   int32
}

// hostPorts includes a hostNetwork pod's container ports, which the API server
// has copied there.
func hostPorts(pod *corev1.Pod) []hostPort {
	var ports []hostPort
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if port.HostPort != 0 {
				ports = append(ports, hostPort{port.Protocol, port.HostPort})
			}
		}
	}
	return ports
}
