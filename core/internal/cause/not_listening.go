package cause

import (
	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/prose"
)

var notListening = &Cause{
	ID: "not-listening", Family: Backend, Traits: Lagging,
	Title:       "The program runs without its webhook",
	Explanation: "The pods are ready, but the webhook is switched off or bound to localhost, while its registration was installed all the same. For conversion, nothing shows until an object exists.",
	Tell:        "The endpoints are ready, and kubectl port-forward finds no port that serves the certificate.",
	Repair:      "Switch the webhook on. Failing that, --allow disable-conversion (where the schemas agree, after saving the objects) or --allow delete-registration.",
	Symptoms:    Weights{symptom.ConnectionRefused: 5},
	Clues:       []symptom.Clue{symptom.Conversion, symptom.ReadyEndpoint},
	check: func(in *input) *Finding {
		switch closed := in.HandshakeWith(snapshot.Closed); {
		case closed != nil:
			ports := lists.Map(closed.Pod.Handshakes, func(h snapshot.Handshake) int32 { return h.Port })
			return found("%s runs, but serves the webhook on no port.", in.Subject()).
				because("%s", describe(*closed)).
				because("none of the ports %s serves a certificate for %s", prose.List(ports), in.Host).
				repairedBy(in.remedy.Withdraw("switch the webhook on in the program's settings"))
		case in.Route() == snapshot.Closed && in.Served != nil && !in.CallPassed():
			return found("%s serves the webhook on localhost only.", in.Subject()).
				because("port-forward reaches %s, but its own address refuses the API server", in.Answers[0].Who()).
				repairedBy(remedy.ByHand("make the program listen on every address of the pod"))
		case in.Route() == snapshot.Closed && len(in.Answers) == 0 && len(in.Pods) > 0 && !in.CallPassed():
			return found("%s runs, but the webhook's port is closed.", in.Subject()).
				because("the API server's proxy finds it so: %s", in.Hooks[0].Probes.Route.Detail).
				repairedBy(remedy.ByHand("switch the webhook on, or correct the targetPort of Service %s", in.Name))
		}
		return nil
	},
}
