package cause

import (
	"slices"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/prose"
)

var networkPolicy = &Cause{
	ID: "network-policy", Family: Routing, Traits: Lagging,
	Title:       "A NetworkPolicy keeps the API server out",
	Explanation: "The API server is not a pod, so once a policy selects the webhook's pods, no rule for pods or namespaces lets it in.",
	Tell:        "kubectl get networkpolicy shows one that selects the pods, and none of its rules opens the port to any address.",
	Repair:      "Add an ingress rule for the webhook's port, from the control plane's addresses or from anywhere.",
	Symptoms:    Weights{symptom.Timeout: 6, symptom.NoRoute: 3, symptom.DiscoveryFailed: 3},
	Clues:       []symptom.Clue{symptom.NeverConnected, symptom.Policy},
	check: func(in *input) *Finding {
		if !in.CutOff() && !in.Snapshot.InFiles || len(in.Endpoints) == 0 {
			return nil
		}
		pod := in.Endpoints[0]
		policies := in.Policies(pod)
		open := func(rule networkingv1.NetworkPolicyIngressRule) bool {
			// With no failure to go by, any block of addresses may be the control plane's.
			if in.Snapshot.InFiles && slices.ContainsFunc(rule.From, func(peer networkingv1.NetworkPolicyPeer) bool { return peer.IPBlock != nil }) {
				rule.From = nil
			}
			return opens(rule, pod, in.Target(pod))
		}
		if len(policies) == 0 || slices.ContainsFunc(policies, func(p *snapshot.Policy) bool { return slices.ContainsFunc(p.Ingress, open) }) {
			return nil
		}
		names := prose.List(lists.Map(policies, func(p *snapshot.Policy) string { return p.Name }))
		return in.describeRoute(found("NetworkPolicy %s keeps the API server from %s.", names, in.Subject())).
			because("it selects pod %s, and no rule opens port %d to every address", pod.Name, in.Target(pod)).
			at(policies[0].Source).warningIf(!in.CutOff()).
			repairedBy(remedy.ByHand("add an ingress rule for TCP port %d, from the control plane's addresses, to NetworkPolicy %s in %s",
				in.Target(pod), policies[0].Name, pod.Namespace))
	},
}

// opens reports whether a rule lets any address reach a port of a pod.
func opens(rule networkingv1.NetworkPolicyIngressRule, pod *snapshot.Pod, port int32) bool {
	anyone := len(rule.From) == 0 || slices.ContainsFunc(rule.From, func(peer networkingv1.NetworkPolicyPeer) bool {
		return peer.IPBlock != nil && len(peer.IPBlock.Except) == 0 && (peer.IPBlock.CIDR == "0.0.0.0/0" || peer.IPBlock.CIDR == "::/0")
	})
	return anyone && backend.CoversPort(rule, pod, port)
}
