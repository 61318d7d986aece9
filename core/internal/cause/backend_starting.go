package cause

import (
	"slices"

	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
)

var backendStarting = &Cause{
	ID: "backend-starting", Family: Backend, Traits: Passing,
	Title:       "The backend is still starting",
	Explanation: "An install registers its hooks and creates the first objects before the webhook's pod is ready.",
	Tell:        "The pods are young, have not restarted, and the error goes away by itself.",
	Repair:      "Wait. In scripts, run tenterhook diagnose --wait 2m between the install and its first use.",
	Symptoms:    Weights{symptom.NoEndpoints: 8, symptom.ConnectionRefused: 9, symptom.DiscoveryFailed: 4},
	Clues:       []symptom.Clue{symptom.FreshInstall},
	check: func(in *input) *Finding {
		var f *Finding
		switch starting, early := in.startingPod(), in.earlyEndpoint(); {
		// The aggregator's complaint may as well be of a bad answer.
		case in.Working && in.EndpointsLagging(in.Snapshot.Taken) && in.CallError.Symptom != symptom.DiscoveryFailed:
			f = found("%s has just become ready, and its Service does not lead there yet.", in.Subject()).
				because("%s answers when it is reached directly", in.Answers[0].Who())
		case starting != nil && in.NoEndpoints():
			f = found("%s is starting, and has no ready pod yet.", in.Subject()).
				because("pod %s is %s old, and nothing has gone wrong with it", starting.Name, in.age(starting))
		case early != nil:
			f = found("%s is starting, and gets traffic before it listens.", in.Subject()).
				because("pod %s has just started, and no readiness probe waits for its port %d", early.Name, in.Target(early))
			f.premature = true
		default:
			return nil
		}
		return f.repairedBy(remedy.ByHand("wait for it: tenterhook diagnose --wait 2m"))
	},
}

// earlyEndpoint returns a pod that refuses connections, if all that do so have
// just started and were taken for ready without a probe.
func (in *input) earlyEndpoint() *snapshot.Pod {
	closed := lists.Map(lists.Filter(in.Answers, func(a backend.Answer) bool { return a.Outcome == snapshot.Closed }), func(a backend.Answer) *snapshot.Pod { return a.Pod })
	if len(closed) == 0 && in.Route() == snapshot.Closed && !in.CallPassed() {
		closed = in.Endpoints
	}
	settled := func(pod *snapshot.Pod) bool { return !mayYetListen(pod, in.Snapshot.Taken) || in.obstacle(pod) != "" }
	if len(closed) == 0 || slices.ContainsFunc(closed, settled) {
		return nil
	}
	return closed[0]
}
