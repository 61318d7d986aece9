package kind

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// The API server shares its node's network, so both faults are made there, and
// never reach the machine's own sockets or firewall.

// destination is the address of a pod or a Service.
type destination struct {
	namespace string
	// probed are the ports that the kubelet must still reach.
	probed []int32
}

// destinations leaves out pods on the node's network, whose address is also that
// of the kubelet and the API server. Their Services are included.
func (c *Cluster) destinations(ctx context.Context, namespace string) (map[netip.Addr]destination, error) {
	services, err := c.client.CoreV1().Services(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	pods, err := c.client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	found := map[netip.Addr]destination{}
	for _, service := range services.Items {
		for _, ip := range service.Spec.ClusterIPs {
			if address, err := netip.ParseAddr(ip); err == nil {
				found[address] = destination{namespace: service.Namespace}
			}
		}
	}
	for _, pod := range pods.Items {
		for _, ip := range pod.Status.PodIPs {
			if address, err := netip.ParseAddr(ip.IP); err == nil && !pod.Spec.HostNetwork {
				found[address] = destination{namespace: pod.Namespace, probed: probedPorts(&pod)}
			}
		}
	}
	return found, nil
}

func probedPorts(pod *corev1.Pod) []int32 {
	var ports []int32
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, probe := range []*corev1.Probe{container.StartupProbe, container.ReadinessProbe, container.LivenessProbe} {
			var port intstr.IntOrString
			switch {
			case probe == nil:
			case probe.HTTPGet != nil:
				port = probe.HTTPGet.Port
			case probe.TCPSocket != nil:
				port = probe.TCPSocket.Port
			case probe.GRPC != nil:
				port = intstr.FromInt32(probe.GRPC.Port)
			}
			for _, declared := range container.Ports {
				if port.Type == intstr.String && port.StrVal == declared.Name {
					port = intstr.FromInt32(declared.ContainerPort)
				}
			}
			if port.IntVal != 0 {
				ports = append(ports, port.IntVal)
			}
		}
	}
	return ports
}

// CutConnections implements [scenarios.Cluster]. It also cuts those to pods and
// Services that are gone, since nothing says whose they were. It needs a kernel
// built with CONFIG_INET_DIAG_DESTROY.
func (c *Cluster) CutConnections(ctx context.Context, namespace string) error {
	for _, node := range c.controlPlanes {
		if err := c.cutConnections(ctx, node.String(), namespace); err != nil {
			return fmt.Errorf("cut the connections to namespace %s: %w", namespace, err)
		}
	}
	return nil
}

func (c *Cluster) cutConnections(ctx context.Context, node, namespace string) error {
	// Sockets before addresses, or a new Service of a neighbour's would seem gone.
	listing, err := docker(ctx, "exec", node, "ss", "-Htnp", "state", "established", "not", "sport", "=", ":6443")
	if err != nil {
		return err
	}
	known, err := c.destinations(ctx, metav1.NamespaceAll)
	if err != nil {
		return err
	}
	var doomed []string
	for _, s := range apiServerSockets(listing) {
		to, exists := known[s.peer.Addr()]
		if to.namespace == namespace || !exists && c.inClusterNetwork(s.peer.Addr()) {
			doomed = append(doomed, fmt.Sprintf("( src %s and dst %s )", s.local, s.peer))
		}
	}
	if len(doomed) == 0 {
		return nil
	}
	// ss passes in silence over what the kernel cannot close, so look again.
	const script = `ss -K -Htn state established "$1" >/dev/null; ss -Htn state established "$1"`
	left, err := docker(ctx, "exec", node, "sh", "-c", script, "sh", strings.Join(doomed, " or "))
	if err == nil && left != "" {
		return errors.New("the kernel under Docker cannot close sockets (it lacks CONFIG_INET_DIAG_DESTROY); use --backend local")
	}
	return err
}

func (c *Cluster) inClusterNetwork(address netip.Addr) bool {
	network := c.definition.Networking
	return slices.ContainsFunc(strings.Split(network.PodSubnet+","+network.ServiceSubnet, ","), func(subnet string) bool {
		prefix, err := netip.ParsePrefix(subnet)
		return err == nil && prefix.Contains(address)
	})
}

type socket struct{ local, peer netip.AddrPort }

// apiServerSockets reads the lines of ss: two queues, two ends, and the owner.
func apiServerSockets(listing string) []socket {
	var sockets []socket
	for line := range strings.Lines(listing) {
		fields := strings.Fields(line)
		if len(fields) < 5 || !strings.Contains(fields[4], `"kube-apiserver"`) {
			continue
		}
		local, localErr := netip.ParseAddrPort(fields[2])
		peer, peerErr := netip.ParseAddrPort(fields[3])
		if localErr == nil && peerErr == nil {
			sockets = append(sockets, socket{local, peer})
		}
	}
	return sockets
}

// DropPackets implements [scenarios.Cluster]. The kubelet sends from the same
// address as the API server, so a pod's own probed ports stay open; through a
// Service, every port is dropped.
func (c *Cluster) DropPackets(ctx context.Context, namespace string) (func(context.Context) error, error) {
	targets, err := c.destinations(ctx, namespace)
	if err != nil {
		return nil, fmt.Errorf("drop the packets to namespace %s: %w", namespace, err)
	}
	// The mangle table sees a packet before kube-proxy rewrites its ClusterIP.
	rules := map[string][]string{}
	for address, to := range targets {
		tool := "iptables-restore"
		if address.Is6() {
			tool = "ip6tables-restore"
		}
		for _, port := range to.probed {
			rules[tool] = append(rules[tool], fmt.Sprintf("OUTPUT -d %s -p tcp --dport %d -j RETURN", address, port))
		}
		rules[tool] = append(rules[tool], fmt.Sprintf("OUTPUT -d %s -j DROP", address))
	}

	var (
		mu    sync.Mutex
		added []ruleSet
	)
	restore := func(ctx context.Context) error {
		mu.Lock()
		defer mu.Unlock()
		for ; len(added) > 0; added = added[1:] {
			if err := added[0].commit(ctx, "-D"); err != nil {
				return fmt.Errorf("restore the packets to namespace %s: %w", namespace, err)
			}
		}
		return nil
	}
	// Cut short, a commit may or may not have happened.
	settled := context.WithoutCancel(ctx)
	for _, node := range c.controlPlanes {
		for tool, rules := range rules {
			set := ruleSet{node.String(), tool, rules}
			if err := set.commit(settled, "-A"); err != nil {
				return nil, errors.Join(fmt.Errorf("drop the packets to namespace %s: %w", namespace, err), restore(settled))
			}
			added = append(added, set)
		}
	}
	return restore, nil
}

// ruleSet is added to, or deleted from, a node's mangle table at one stroke.
type ruleSet struct {
	node, tool string
	rules      []string
}

func (s ruleSet) commit(ctx context.Context, verb string) error {
	input := "*mangle\n" + verb + " " + strings.Join(s.rules, "\n"+verb+" ") + "\nCOMMIT\n"
	_, err := dockerWithInput(ctx, strings.NewReader(input), "exec", "--interactive", s.node, s.tool, "--wait", "--noflush")
	return err
}
