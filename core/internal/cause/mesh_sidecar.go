package cause

import (
	"slices"

	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
)

var meshSidecar = &Cause{
	ID: "mesh-sidecar", Family: Impostor,
	Title:       "A service mesh's sidecar takes the connection",
	Explanation: "The API server is outside the mesh. A sidecar that insists on mutual TLS resets its connection or presents the mesh's certificate.",
	Tell:        "The pod has a container that its workload does not declare, and kubectl port-forward, which bypasses it, shows the right certificate.",
	Repair:      "Exclude the webhook's port from the mesh's inbound capture, or allow plain connections to it.",
	Symptoms:    Weights{symptom.WrongName: 2, symptom.ConnectionClosed: 6, symptom.HandshakeRefused: 4},
	Clues:       []symptom.Clue{symptom.NoNames, symptom.Mesh},
	check: func(in *input) *Finding {
		intercepted := slices.Contains([]snapshot.Outcome{snapshot.Dropped, snapshot.Refused, snapshot.Plaintext}, in.Route()) ||
			slices.Contains([]symptom.ID{
				symptom.WrongName, symptom.UnknownAuthority, symptom.ConnectionClosed, symptom.HandshakeRefused, symptom.HTTPResponse,
			}, in.CallError.Symptom)
		if !intercepted || in.Served == nil || in.Sidecar() == "" {
			return nil
		}
		return in.describeRoute(found("Sidecar %s takes the connections that are meant for %s.", in.Sidecar(), in.Subject())).
			because("container %s is in the pod but not in its template", in.Sidecar()).
			repairedBy(remedy.ByHand("exclude port %d from the mesh's inbound capture, or allow connections from outside the mesh to it", in.Target(in.Endpoints[0])))
	},
}
