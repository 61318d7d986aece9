package diagnose

import (
	"crypto/x509"
	"slices"

	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
)

// inquiry is the evidence about one backend, laid out for the causes to check.
type inquiry struct {
	*snapshot.Backend
	snap    *snapshot.Snapshot
	answers plan.Answers
	// census is nil for a cluster.
	census *census

	// workloads are those behind the Service, and endpoints its pods that get traffic.
	workloads []*snapshot.Workload
	endpoints []*snapshot.Pod
	// answered are the handshakes with the endpoints, or with a URL.
	answered []answer
	// call is a call by the API server that failed, and said what its error reads as.
	call *snapshot.Call
	said symptom.Match

	// served is the chain that the backend presents, a bad one if any replica's is.
	served snapshot.Certificates
	// store is the Secret that the certificate comes from, or should.
	store *store
	// chain is the one to judge: the Secret's where a restart would serve it, and
	// else the served one. origin says which.
	chain  snapshot.Certificates
	origin string
	// distrusting are the hooks whose caBundle does not verify chain.
	distrusting []*snapshot.Hook
	// working says that the backend serves well for now, so that a fault of its
	// Secret will show only when a pod is replaced.
	working bool
	// promised are the Secrets into which a release has a certificate issued for
	// the backend's name.
	promised []string
}

// answer is a handshake and who made it. The pod is nil for a URL.
type answer struct {
	*snapshot.Handshake
	pod *snapshot.Pod
}

func (a answer) who() string {
	if a.pod == nil {
		return a.ServerName
	}
	return "pod " + a.pod.Name
}

func newInquiry(snap *snapshot.Snapshot, census *census, backend *snapshot.Backend, answers plan.Answers) *inquiry {
	q := &inquiry{Backend: backend, snap: snap, census: census, answers: answers, call: failedCall(backend.Hooks)}
	if q.call != nil {
		q.said, _ = symptom.Parse(q.call.Error)
		q.said.Symptom = q.call.Symptom
	}
	if q.Service != nil {
		q.workloads = q.Namespace.Behind(q.Service)
		for _, pod := range q.Pods {
			if workload := q.Namespace.WorkloadOf(pod); workload != nil && !slices.Contains(q.workloads, workload) {
				q.workloads = append(q.workloads, workload)
			}
		}
		q.endpoints = q.Endpoints()
		slices.SortStableFunc(q.workloads, func(a, b *snapshot.Workload) int { return q.claim(b) - q.claim(a) })
	}
	for _, pod := range q.endpoints {
		if handshake := q.Answer(pod); handshake != nil {
			q.answered = append(q.answered, answer{handshake, pod})
		}
	}
	if q.beyondPortForward() {
		q.answered = nil
	}
	if direct := q.Hooks[0].Probes.Direct; direct != nil {
		q.answered = append(q.answered, answer{Handshake: direct})
	}
	if snap.Release != nil {
		forecast{q}.prepare()
	} else {
		q.chooseChain()
	}
	return q
}

// beyondPortForward reports whether the API server reaches a port that we find
// closed on every pod. Port-forward dials localhost, which misses a program that is
// bound to the pod's address or runs in a sandbox such as gVisor or Kata.
func (q *inquiry) beyondPortForward() bool {
	return q.route() == snapshot.OK && q.call == nil && len(q.endpoints) > 0 && !slices.ContainsFunc(q.endpoints, func(p *snapshot.Pod) bool {
		return q.Answer(p) == nil || q.Answer(p).Outcome != snapshot.Closed
	})
}

func (q *inquiry) chooseChain() {
	for _, a := range q.answered {
		if len(a.Chain) > 0 && (q.served == nil || q.verifies(q.served) && !q.verifies(a.Chain)) {
			q.served, q.origin = a.Chain, "the certificate that "+a.who()+" serves"
			q.lead(a.pod)
		}
	}
	q.working = q.served != nil && q.verifies(q.served) ||
		len(q.answered) == 0 && len(q.endpoints) > 0 && q.call == nil
	q.chain, q.store = q.served, q.findStore()

	if q.store != nil && len(q.store.chain) > 0 {
		stored := q.store.chain
		// Beside a certificate that works, one for other names has another use.
		if q.served == nil && q.store.certain || q.forUs(stored[0]) || q.store.holds(q.served) {
			q.chain, q.origin = stored, "the certificate in Secret "+q.store.Name
		}
	}
	if q.served == nil {
		// With no handshake, a Secret's fault is taken to be the pods' too.
		q.working = q.working && (q.chain == nil || q.verifies(q.chain) || q.passed())
	}
	if q.chain != nil {
		q.distrusting = snapshot.Filter(q.Hooks, func(h *snapshot.Hook) bool { return !q.trusts(h, q.chain) })
	}
}

// lead puts first the workload of a pod that answers to the backend's name, for its
// Secret to be the one judged: a canary may have its own.
func (q *inquiry) lead(pod *snapshot.Pod) {
	if pod == nil || !q.answersToName(pod) {
		return
	}
	if i := slices.Index(q.workloads, q.Namespace.WorkloadOf(pod)); i > 0 {
		q.workloads[0], q.workloads[i] = q.workloads[i], q.workloads[0]
	}
}

func failedCall(hooks []*snapshot.Hook) *snapshot.Call {
	for _, hook := range hooks {
		if hook.Probes.Call.Failed() {
			return hook.Probes.Call
		}
	}
	return nil
}

// passed reports whether the API server has just called the backend with success.
// A read of a custom resource may not have needed its converter.
func (q *inquiry) passed() bool {
	return q.call == nil && slices.ContainsFunc(q.Hooks, func(h *snapshot.Hook) bool { return h.CRD == nil && h.Probes.Call.Passed() })
}

// heard reports whether the API server's error is all the evidence that there is
// of the backend, and is one of the symptoms.
func (q *inquiry) heard(symptoms ...symptom.ID) bool {
	return len(q.answered) == 0 && slices.Contains(symptoms, q.said.Symptom)
}

// external reports whether the backend is not made of pods that we could look at.
func (q *inquiry) external() bool {
	return q.Ref == nil || q.Service != nil && !q.Service.Absent && len(q.Service.Selector) == 0
}

// deserted reports whether the Service is known to have no endpoint.
func (q *inquiry) deserted() bool {
	if q.Service == nil {
		return false
	}
	return q.Service.PodsKnown && len(q.endpoints) == 0 || q.Service.Endpoints != nil && *q.Service.Endpoints == 0
}

// vacant reports whether the Service is absent, or selects neither a pod nor a
// workload.
func (q *inquiry) vacant() bool {
	return q.Service != nil && (q.Service.Absent || q.Service.PodsKnown && q.Namespace.Explored && len(q.Pods)+len(q.workloads) == 0)
}

// ended returns the first handshake with one of the outcomes, or nil.
func (q *inquiry) ended(outcomes ...snapshot.Outcome) *answer {
	if i := slices.IndexFunc(q.answered, func(a answer) bool { return slices.Contains(outcomes, a.Outcome) }); i >= 0 {
		return &q.answered[i]
	}
	return nil
}

// reviewed lists the hooks whose review had one of the outcomes.
func (q *inquiry) reviewed(outcomes ...snapshot.Outcome) []*snapshot.Hook {
	return snapshot.Filter(q.Hooks, func(h *snapshot.Hook) bool {
		return h.Probes.Review != nil && slices.Contains(outcomes, h.Probes.Review.Outcome)
	})
}

// failingWith lists the hooks whose call by the API server had the symptom.
func (q *inquiry) failingWith(seen symptom.ID) []*snapshot.Hook {
	return snapshot.Filter(q.Hooks, func(h *snapshot.Hook) bool { return h.Probes.Call.Failed() && h.Probes.Call.Symptom == seen })
}

// route is how the API server's own connection to the backend ended, or "".
func (q *inquiry) route() snapshot.Outcome {
	if reply := q.Hooks[0].Probes.Route; reply != nil {
		return reply.Outcome
	}
	return ""
}

// verified reports whether the API server checks the backend's certificate at all.
func (q *inquiry) verified() bool { return slices.ContainsFunc(q.Hooks, (*snapshot.Hook).Verified) }

// forUs reports whether a certificate is valid for the backend's name.
func (q *inquiry) forUs(cert *x509.Certificate) bool { return cert.VerifyHostname(q.Host) == nil }

// answersToName reports whether a pod serves a certificate for the backend's name
// on the port that gets the traffic.
func (q *inquiry) answersToName(pod *snapshot.Pod) bool {
	handshake := q.Answer(pod)
	return handshake != nil && len(handshake.Chain) > 0 && q.forUs(handshake.Chain[0])
}

// allAnswerToName reports whether there are endpoints, and every one does so.
func (q *inquiry) allAnswerToName() bool {
	return len(q.endpoints) > 0 && len(snapshot.Filter(q.endpoints, q.answersToName)) == len(q.endpoints)
}

// stranger returns the certificate of whoever answers under another name, or
// nil. Without a handshake, it has only the names from the API server's error.
func (q *inquiry) stranger() *x509.Certificate {
	switch {
	case q.served != nil && !q.forUs(q.served[0]) && q.verified():
		return q.served[0]
	case q.heard(symptom.WrongName):
		return &x509.Certificate{DNSNames: q.said.Names}
	}
	return nil
}

// notice returns a pod's complaint with one of the symptoms, or nil.
func (q *inquiry) notice(symptoms ...symptom.ID) (*snapshot.Pod, *snapshot.Notice) {
	for _, pod := range q.Pods {
		for i, notice := range pod.Notices {
			if slices.Contains(symptoms, notice.Symptom) {
				return pod, &pod.Notices[i]
			}
		}
	}
	return nil, nil
}

// workloadNames lists the controllers of the selected pods, once each.
func (q *inquiry) workloadNames() []string {
	return sortedSet(each(q.Pods, func(p *snapshot.Pod) string { return p.Workload }))
}

// subject names the backend's program in a sentence.
func (q *inquiry) subject() string {
	switch {
	case len(q.workloads) > 0:
		return q.workloads[0].String()
	case len(q.Pods) > 0:
		return "Pod " + q.Pods[0].Name
	case q.Ref != nil:
		return "The server behind Service " + q.Ref.Name
	default:
		return "The server at " + q.Name
	}
}
