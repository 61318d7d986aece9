package cause

import (
	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
)

var slowWebhook = &Cause{
	ID: "slow-webhook", Family: Backend,
	Title:       "The backend answers too slowly",
	Explanation: "The program is starved or waits on something else. A fail-open hook is then skipped after its timeout, and a few of those in a row use up the time of the whole request.",
	Tell:        "The handshake succeeds, and a review sent through kubectl port-forward takes as long as it does for the API server.",
	Repair:      "Find what the program waits for, or give it more CPU. Lower timeoutSeconds on fail-open hooks.",
	Symptoms:    Weights{symptom.Timeout: 5},
	check: func(in *input) *Finding {
		f := found("%s is reached, but does not answer in time.", in.Subject()).
			repairedBy(remedy.ByHand("find what the program waits for, or give it more CPU; its log and its metrics will say"))
		if silent := in.HandshakeWith(snapshot.Silent); silent != nil {
			return f.because("%s", describe(*silent))
		}
		hooks := lists.Filter(in.Hooks, func(h *snapshot.Hook) bool { return backend.SlowReply(h.Probes.Review, h) })
		overdue := false
		for _, hook := range hooks {
			review := hook.Probes.Review
			overdue = overdue || review.Took >= backend.TimeoutOf(hook) || backend.CallFailed(hook.Probes.Call)
			if review.Outcome == snapshot.Silent {
				f.because("%s gave no answer in %s; its timeout is %s", hook.Name, review.Took, backend.TimeoutOf(hook))
			} else {
				f.because("%s answered in %s; its timeout is %s", hook.Name, review.Took, backend.TimeoutOf(hook))
			}
		}
		if len(hooks) > 0 {
			if !overdue {
				f.Summary = in.Subject() + " is slow to answer, though still within its timeout."
			}
			return f.breaking(hooks).warningIf(!overdue)
		}
		if hooks = in.FailingWith(symptom.Timeout); len(hooks) > 0 && in.Route() == snapshot.OK {
			// Our review is of a kind that the program need not think about, and the proxy
			// dials a pod. Neither goes the whole way of a call.
			return f.because("the API server's proxy reaches it at once").breaking(hooks).
				repairedBy(remedy.ByHand("if the program's log shows the call, find what it waits for; if not, check that the control plane can reach ClusterIPs, as through kube-proxy"))
		}
		return nil
	},
}
