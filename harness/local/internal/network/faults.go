package network

import (
	"net/netip"
	"slices"
)

// CutConnections closes the API server's connections to a namespace.
func (n *Network) CutConnections(namespace string) {
	if namespace == "" {
		return // It would mean the kubelet.
	}
	n.closeConns(func(c *conn) bool {
		return c.route != nil && (c.listener.namespace == namespace || c.route.serviceNamespace == namespace)
	})
}

// drop is a firewall rule.
type drop struct {
	ips []netip.Addr
	// nodePorts belong to pods that share the node's address with the kubelet.
	nodePorts []netip.AddrPort
}

func (d *drop) covers(way *route) bool {
	return slices.Contains(d.ips, way.asked.Addr()) || slices.Contains(d.ips, way.endpoint.Addr()) ||
		slices.Contains(d.nodePorts, way.endpoint)
}

// DropPackets leaves the API server's connections to the present pods and
// Services of a namespace unanswered, until restore is called.
func (n *Network) DropPackets(namespace string) (restore func()) {
	rule := &drop{ips: n.kubeProxy().clusterIPs(namespace)}
	n.mu.Lock()
	for ip, owner := range n.pods {
		if owner == namespace {
			rule.ips = append(rule.ips, ip)
		}
	}
	for address, listener := range n.listeners {
		if address.Addr() == nodeIP && listener.namespace == namespace && namespace != "" {
			rule.nodePorts = append(rule.nodePorts, address)
		}
	}
	n.drops[rule] = struct{}{}
	n.mu.Unlock()

	n.closeConns(func(c *conn) bool { return c.route != nil && rule.covers(c.route) })
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.drops, rule)
	}
}

func (n *Network) dropped(way *route) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	for rule := range n.drops {
		if rule.covers(way) {
			return true
		}
	}
	return false
}
