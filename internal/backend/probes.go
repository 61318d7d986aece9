package backend

import (
	"cmp"
	"crypto/x509"
	"slices"
	"time"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/lists"
)

// CallPassed reports whether the API server has just called the backend with success.
// A read of a custom resource may not have needed its converter.
func (f *Facts) CallPassed() bool {
	return f.FailedCall == nil && slices.ContainsFunc(f.Hooks, func(h *snapshot.Hook) bool { return h.CRD == nil && CallPassed(h.Probes.Call) })
}

// OnlyErrorSays reports whether the API server's error is all the evidence that there is
// of the backend, and is one of the symptoms.
func (f *Facts) OnlyErrorSays(symptoms ...symptom.ID) bool {
	return len(f.Answers) == 0 && slices.Contains(symptoms, f.CallError.Symptom)
}

// HandshakeWith returns the first handshake with one of the outcomes, or nil.
func (f *Facts) HandshakeWith(outcomes ...snapshot.Outcome) *Answer {
	return lists.Find(f.Answers, func(a Answer) bool { return slices.Contains(outcomes, a.Outcome) })
}

// ReviewedWith lists the hooks whose review had one of the outcomes.
func (f *Facts) ReviewedWith(outcomes ...snapshot.Outcome) []*snapshot.Hook {
	return lists.Filter(f.Hooks, func(h *snapshot.Hook) bool {
		return h.Probes.Review != nil && slices.Contains(outcomes, h.Probes.Review.Outcome)
	})
}

// FailingWith lists the hooks whose call by the API server had the symptom.
func (f *Facts) FailingWith(seen symptom.ID) []*snapshot.Hook {
	return lists.Filter(f.Hooks, func(h *snapshot.Hook) bool { return CallFailed(h.Probes.Call) && h.Probes.Call.Symptom == seen })
}

// Route is how the API server's own connection to the backend ended, or "".
func (f *Facts) Route() snapshot.Outcome {
	if reply := f.Hooks[0].Probes.Route; reply != nil {
		return reply.Outcome
	}
	return ""
}

// AnswersToName reports whether a pod serves a certificate for the backend's name
// on the port that gets the traffic.
func (f *Facts) AnswersToName(pod *snapshot.Pod) bool {
	handshake := f.Answer(pod)
	return handshake != nil && len(handshake.Chain) > 0 && f.ForHost(handshake.Chain[0])
}

// AllAnswerToName reports whether there are endpoints, and every one does so.
func (f *Facts) AllAnswerToName() bool {
	return len(f.Endpoints) > 0 && len(lists.Filter(f.Endpoints, f.AnswersToName)) == len(f.Endpoints)
}

// ForeignCertificate returns the certificate of whoever answers under another name, or
// nil. Without a handshake, it has only the names from the API server's error.
func (f *Facts) ForeignCertificate() *x509.Certificate {
	switch {
	case f.Served != nil && !f.ForHost(f.Served[0]) && f.Verified():
		return f.Served[0]
	case f.OnlyErrorSays(symptom.WrongName):
		return &x509.Certificate{DNSNames: f.CallError.Names}
	}
	return nil
}

// Event returns a pod's complaint with one of the symptoms, or nil.
func (f *Facts) Event(symptoms ...symptom.ID) (*snapshot.Pod, *snapshot.Event) {
	for _, pod := range f.Pods {
		for i, event := range pod.Events {
			if slices.Contains(symptoms, event.Symptom) {
				return pod, &pod.Events[i]
			}
		}
	}
	return nil, nil
}

// Accepts reports whether the API server would accept an answer.
func (f *Facts) Accepts(a Answer) bool { return len(a.Chain) > 0 && f.Verifies(a.Chain) }

// Checked reports whether anything is known of the backend's health: it has pods, or a
// workload in the manifests, or it has answered us or the API server.
func (f *Facts) Checked() bool {
	return len(f.Pods)+len(f.Workloads)+len(f.Answers) > 0 || slices.ContainsFunc(f.Hooks, func(h *snapshot.Hook) bool { return h.Probes.Call != nil })
}

// HandshakeAt returns the handshake with a pod's port, for the server name if there is
// one for it, or nil.
func HandshakeAt(pod *snapshot.Pod, port int32, serverName string) *snapshot.Handshake {
	return cmp.Or(
		lists.Find(pod.Handshakes, func(h snapshot.Handshake) bool { return h.Port == port && h.ServerName == serverName }),
		lists.Find(pod.Handshakes, func(h snapshot.Handshake) bool { return h.Port == port }),
	)
}

// CallFailed reports whether a call was made and the hook failed it.
func CallFailed(c *snapshot.Call) bool { return c != nil && c.Symptom != "" }

// CallPassed reports whether a call was made and the hook did not fail it.
func CallPassed(c *snapshot.Call) bool { return c != nil && c.Symptom == "" }

// ReplyFailed reports whether a request was made and went wrong.
func ReplyFailed(r *snapshot.Reply) bool { return r != nil && r.Outcome != snapshot.OK }

// slowAnswer is long enough that a few such hooks exhaust a client's patience.
const slowAnswer = 3 * time.Second

// SlowReply reports whether an answer took long, or over half of the hook's timeout.
func SlowReply(r *snapshot.Reply, hook *snapshot.Hook) bool {
	return r != nil && r.Took > min(TimeoutOf(hook)/2, slowAnswer)
}
