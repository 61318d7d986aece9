package cause

import (
	"slices"

	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/prose"
)

var unexplained = &Cause{
	ID: "unexplained", Family: Other, Traits: Lagging,
	Title:       "The hook fails, and no rule says why",
	Explanation: "The evidence fits none of the other causes, or the checks that would tell them apart could not be made.",
	Tell:        "Compare the API server's log with the program's at the time of a failing request.",
	Repair:      "Grant the permissions that the diagnosis lists as missing. If there are none, attach the file from tenterhook capture to a bug report.",
	Symptoms:    Weights{symptom.CallFailed: 1, symptom.ConnectionClosed: 1},
	check: func(in *input) *Finding {
		if in.Snapshot.InFiles {
			return nil // No call has been made.
		}
		f := found("The API server's calls to %s fail, and the evidence does not say why.", in.Name)
		unavailable := lists.Filter(in.Hooks, func(h *snapshot.Hook) bool {
			return h.API != nil && h.API.Unavailable != "" && !backend.CallPassed(h.Probes.Call)
		})
		// The proxy has no client certificate, and may see its refusal as a mere hang-up.
		wantsClientCert := slices.ContainsFunc(in.Answers, func(a backend.Answer) bool { return a.WantsClientCert })
		switch route := in.Hooks[0].Probes.Route; {
		case in.Service != nil && in.Service.Absent:
			f.because("%s, and the other namespaces could not be searched", in.whyUnserved())
		case in.NoEndpoints():
			f.because("the Service has no ready endpoint")
		case len(unavailable) > 0:
			f.because("the aggregator says: %s", unavailable[0].API.Unavailable)
		case backend.ReplyFailed(route) && !in.CallPassed() && route.Outcome != snapshot.Refused && !wantsClientCert:
			f.because("through the API server's proxy: %s", route.Detail)
		case in.FailedCall == nil:
			return nil
		}
		if in.Working && in.Served != nil {
			f.because("%s presents a certificate that verifies", in.Answers[0].Who())
			if hooks := in.FailingWith(symptom.UnknownAuthority); len(hooks) > 0 && hooks[0].Admission != nil {
				return f.repairedBy(remedy.ByHand("annotate webhook configuration %s, since the API server can miss a new caBundle for ten minutes; if the error stays, look for a proxy that answers in the pod's place",
					prose.Registrations(hooks)))
			}
		}
		return f.repairedBy(remedy.ByHand("compare the API server's log with the program's for one failing request; tenterhook capture saves the evidence for a bug report"))
	},
}
