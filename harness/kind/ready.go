package kind

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/harness/internal/ready"
)

const readyTimeout = 5 * time.Minute

// awaitReady waits for what arrives after kind has finished. Until then a pod
// would be refused or left pending, and a Service would swallow its packets.
func (c *Cluster) awaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, readyTimeout, fmt.Errorf("%s have passed", readyTimeout))
	defer cancel()
	for _, check := range []func(context.Context) error{c.podsAdmitted, c.nodesReady, c.servicesRoute} {
		if err := kube.Await(ctx, check); err != nil {
			return fmt.Errorf("the kind cluster is not ready: %w", err)
		}
	}
	return nil
}

func (c *Cluster) podsAdmitted(ctx context.Context) error { return ready.ForPods(ctx, c.client) }

func (c *Cluster) nodesReady(ctx context.Context) error {
	for _, container := range c.nodes {
		node, err := c.client.CoreV1().Nodes().Get(ctx, container.String(), metav1.GetOptions{})
		if err != nil {
			return err
		}
		for _, condition := range node.Status.Conditions {
			if condition.Type == corev1.NodeReady && condition.Status != corev1.ConditionTrue {
				return fmt.Errorf("node %s: %s", node.Name, condition.Message)
			}
		}
		if slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeNotReady }) {
			return fmt.Errorf("node %s has the taint %s", node.Name, corev1.TaintNodeNotReady)
		}
	}
	return nil
}

// servicesRoute looks for kube-proxy's rules. To try a ClusterIP instead would
// send packets to the machine's default route for as long as there are none.
func (c *Cluster) servicesRoute(ctx context.Context) error {
	if c.definition.Networking.KubeProxyMode == "none" {
		return nil
	}
	const script = `until { iptables-save -t nat; ip6tables-save -t nat; nft list tables; } 2>/dev/null |
		grep -q -e '^-A KUBE-SERVICES' -e ' kube-proxy$'
	do [ $((tries += 1)) -lt 20 ] || exit 1; sleep 0.1; done`
	for _, node := range c.controlPlanes {
		if _, err := docker(ctx, "exec", node.String(), "sh", "-c", script); err != nil {
			return fmt.Errorf("kube-proxy has written no rules on node %s: %w", node, err)
		}
	}
	return nil
}
