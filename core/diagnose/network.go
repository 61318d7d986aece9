package diagnose

import (
	"slices"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/tenterhook/tenterhook/core/internal/prose"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
)

// The causes here share their first evidence: the pod answers a port-forward,
// which enters it from inside, and does not answer the API server.

// cutOff reports whether the API server's packets do not get to the backend.
func (q *inquiry) cutOff() bool {
	// A backend that hangs is silent on every route.
	if q.HandshakeWith(snapshot.Silent) != nil || len(q.ReviewedWith(snapshot.Silent)) > 0 {
		return false
	}
	switch {
	case q.Route() == snapshot.Unrouted, q.CallError.Symptom == symptom.NoRoute:
		return true
	case q.Route() == snapshot.Silent:
		return q.Served != nil || q.CallError.Has(symptom.NeverConnected)
	}
	return q.CallError.Symptom == symptom.Timeout && (q.CallError.Has(symptom.NeverConnected) || q.External() && q.Route() == "")
}

func (q *inquiry) describeRoute(f *Finding) *Finding {
	if q.Served != nil {
		f.because("%s answers when it is reached directly", q.Answers[0].Who())
	}
	if route := q.Hooks[0].Probes.Route; route.Failed() {
		f.because("through the API server's proxy: %s", route.Detail)
	}
	if q.CallPassed() {
		f.because("a call still succeeds, perhaps on a connection that was kept alive")
	}
	return f.warningIf(q.CallPassed())
}

// sidecar names a container that was injected into the backend's pod and can take
// over its traffic, or is "".
func (q *inquiry) sidecar() string {
	for _, pod := range q.Endpoints {
		w := q.Namespace.WorkloadOf(pod)
		for _, container := range pod.Spec.Containers {
			if w != nil && !slices.ContainsFunc(w.Template.Containers, func(c snapshot.Container) bool { return c.Name == container.Name }) &&
				(pod.Spec.NetAdmin || len(container.AllPorts()) > 0) {
				return container.Name
			}
		}
	}
	return ""
}

var meshSidecar = &Cause{
	ID: MeshSidecar, Family: Impostor,
	Title:       "A service mesh's sidecar takes the connection",
	Explanation: "The API server is outside the mesh. A sidecar that insists on mutual TLS resets its connection or presents the mesh's certificate.",
	Tell:        "The pod has a container that its workload does not declare, and kubectl port-forward, which bypasses it, shows the right certificate.",
	Repair:      "Exclude the webhook's port from the mesh's inbound capture, or allow plain connections to it.",
	Symptoms:    Weights{symptom.WrongName: 2, symptom.ConnectionClosed: 6, symptom.HandshakeRefused: 4},
	Clues:       []symptom.Clue{symptom.NoNames, symptom.Mesh},
	check: func(q *inquiry) *Finding {
		intercepted := slices.Contains([]snapshot.Outcome{snapshot.Dropped, snapshot.Refused, snapshot.Plaintext}, q.Route()) ||
			slices.Contains([]symptom.ID{
				symptom.WrongName, symptom.UnknownAuthority, symptom.ConnectionClosed, symptom.HandshakeRefused, symptom.HTTPResponse,
			}, q.CallError.Symptom)
		if !intercepted || q.Served == nil || q.sidecar() == "" {
			return nil
		}
		return q.describeRoute(found("Sidecar %s takes the connections that are meant for %s.", q.sidecar(), q.Subject())).
			because("container %s is in the pod but not in its template", q.sidecar()).
			repairedBy(byHand("exclude port %d from the mesh's inbound capture, or allow connections from outside the mesh to it", q.Target(q.Endpoints[0])))
	},
}

var networkPolicy = &Cause{
	ID: NetworkPolicy, Family: Routing,
	Title:       "A NetworkPolicy keeps the API server out",
	Explanation: "The API server is not a pod, so once a policy selects the webhook's pods, no rule for pods or namespaces lets it in.",
	Tell:        "kubectl get networkpolicy shows one that selects the pods, and none of its rules opens the port to any address.",
	Repair:      "Add an ingress rule for the webhook's port, from the control plane's addresses or from anywhere.",
	Symptoms:    Weights{symptom.Timeout: 6, symptom.NoRoute: 3, symptom.DiscoveryFailed: 3},
	Clues:       []symptom.Clue{symptom.NeverConnected, symptom.Policy},
	check: func(q *inquiry) *Finding {
		if !q.cutOff() || len(q.Endpoints) == 0 || q.Endpoints[0].Spec.HostNetwork {
			return nil
		}
		pod := q.Endpoints[0]
		policies := snapshot.Filter(q.Namespace.Policies, func(p *snapshot.Policy) bool { return snapshot.Matches(&p.PodSelector, pod.Labels) })
		open := func(rule networkingv1.NetworkPolicyIngressRule) bool { return opens(rule, pod, q.Target(pod)) }
		if len(policies) == 0 || slices.ContainsFunc(policies, func(p *snapshot.Policy) bool { return slices.ContainsFunc(p.Ingress, open) }) {
			return nil
		}
		names := prose.List(prose.Map(policies, func(p *snapshot.Policy) string { return p.Name }))
		return q.describeRoute(found("NetworkPolicy %s keeps the API server from %s.", names, q.Subject())).
			because("it selects pod %s, and no rule opens port %d to every address", pod.Name, q.Target(pod)).
			repairedBy(byHand("add an ingress rule for TCP port %d, from the control plane's addresses, to NetworkPolicy %s in %s",
				q.Target(pod), policies[0].Name, pod.Namespace))
	},
}

// opens reports whether a rule lets any address reach a port of a pod.
func opens(rule networkingv1.NetworkPolicyIngressRule, pod *snapshot.Pod, port int32) bool {
	anyone := len(rule.From) == 0 || slices.ContainsFunc(rule.From, func(peer networkingv1.NetworkPolicyPeer) bool {
		return peer.IPBlock != nil && len(peer.IPBlock.Except) == 0 && (peer.IPBlock.CIDR == "0.0.0.0/0" || peer.IPBlock.CIDR == "::/0")
	})
	return anyone && (len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, func(p networkingv1.NetworkPolicyPort) bool {
		if p.Protocol != nil && *p.Protocol != "TCP" {
			return false
		}
		return p.Port == nil || pod.Spec.Target(*p.Port) == port || p.EndPort != nil && p.Port.IntVal <= port && port <= *p.EndPort
	}))
}

var unreachableFromAPIServer = &Cause{
	ID: UnreachableFromAPIServer, Family: Routing,
	Title:       "The API server cannot reach the backend",
	Explanation: "A firewall allows only 443 and 10250 from the control plane, the overlay network does not include it, or its tunnel or proxy is down.",
	Tell:        "The webhook answers kubectl port-forward and other pods, but not kubectl get --raw on the Service's proxy subresource.",
	Repair:      "Open the pod's port to the control plane, move the webhook to an allowed port, or run it with hostNetwork on a free port.",
	Symptoms:    Weights{symptom.Timeout: 9, symptom.NoRoute: 9, symptom.ConnectionClosed: 5, symptom.DiscoveryFailed: 6, symptom.CallFailed: 5},
	Clues:       []symptom.Clue{symptom.ManagedNetwork, symptom.NeverConnected, symptom.Firewall},
	check: func(q *inquiry) *Finding {
		if !q.cutOff() {
			return nil
		}
		next := byHand("let the control plane resolve and reach %s: check its DNS, its proxy settings and the firewall", q.Name)
		switch {
		case len(q.Endpoints) > 0 && q.Route() == snapshot.OK:
			next = byHand("let the control plane reach the Service's ClusterIP, as through kube-proxy; it does reach the pods")
		case len(q.Endpoints) > 0:
			next = byHand("let the control plane reach TCP port %d of the pods: check the firewall, the overlay network and its tunnel", q.Target(q.Endpoints[0]))
		}
		return q.describeRoute(found("The API server's packets do not reach %s.", q.Name)).repairedBy(next)
	},
}
