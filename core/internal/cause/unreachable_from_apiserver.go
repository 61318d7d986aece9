package cause

import (
	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
)

var unreachableFromAPIServer = &Cause{
	ID: "unreachable-from-apiserver", Family: Routing, Traits: Lagging,
	Title:       "The API server cannot reach the backend",
	Explanation: "A firewall allows only 443 and 10250 from the control plane, the overlay network does not include it, or its tunnel or proxy is down.",
	Tell:        "The webhook answers kubectl port-forward and other pods, but not kubectl get --raw on the Service's proxy subresource.",
	Repair:      "Open the pod's port to the control plane, move the webhook to an allowed port, or run it with hostNetwork on a free port.",
	Symptoms:    Weights{symptom.Timeout: 9, symptom.NoRoute: 9, symptom.ConnectionClosed: 5, symptom.DiscoveryFailed: 6, symptom.CallFailed: 5},
	Clues:       []symptom.Clue{symptom.ManagedNetwork, symptom.NeverConnected, symptom.Firewall},
	check: func(in *input) *Finding {
		if !in.CutOff() {
			return nil
		}
		next := remedy.ByHand("let the control plane resolve and reach %s: check its DNS, its proxy settings and the firewall", in.Name)
		switch {
		case len(in.Endpoints) > 0 && in.Route() == snapshot.OK:
			next = remedy.ByHand("let the control plane reach the Service's ClusterIP, as through kube-proxy; it does reach the pods")
		case len(in.Endpoints) > 0:
			next = remedy.ByHand("let the control plane reach TCP port %d of the pods: check the firewall, the overlay network and its tunnel", in.Target(in.Endpoints[0]))
		}
		return in.describeRoute(found("The API server's packets do not reach %s.", in.Name)).repairedBy(next)
	},
}
