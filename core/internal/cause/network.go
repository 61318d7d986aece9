package cause

import (
	"slices"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
)

// The causes here share their first evidence: the pod answers a port-forward,
// which enters it from inside, and does not answer the API server.

// cutOff reports whether the API server's packets do not get to the backend.
func (q *input) cutOff() bool {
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

func (q *input) describeRoute(f *Finding) *Finding {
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
func (q *input) sidecar() string {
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
