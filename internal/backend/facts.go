// Package backend works out, from a Snapshot, the facts about what stands behind a
// hook: its pods, its certificate, who provides that, and who else owns or uses
// each object. Rules, remedies and the guard all read these, and derive none again.
package backend

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/podspec"
)

// Facts is the evidence about one backend.
type Facts struct {
	*Backend

	// Workloads are those behind the hooks' port of the Service, the likeliest to be its
	// own first, and Pods are the pods there. The Backend has those of every port.
	Workloads []*snapshot.Workload
	Pods      []*snapshot.Pod
	// Endpoints are the pods that get its traffic.
	Endpoints []*snapshot.Pod
	// Answers are the handshakes with the endpoints, or with a URL.
	Answers []Answer
	// FailedCall is a call by the API server that failed, and CallError what its
	// error reads as.
	FailedCall *snapshot.Call
	CallError  symptom.Match

	// Served is the chain that the backend presents, a bad one if any replica's is.
	Served snapshot.Certificates
	// Secret is where the certificate comes from, or should. It may be nil.
	Secret *ServingSecret
	// Chain is the one to judge: the Secret's where a restart would serve it, and
	// else the served one. Origin says which.
	Chain  snapshot.Certificates
	Origin string
	// ChainCertainty is how sure it is that Chain is what the API server will meet.
	ChainCertainty Certainty
	// Distrusting are the hooks whose caBundle does not verify Chain.
	Distrusting []*snapshot.Hook
	// Working says that the backend serves well for now, so that a fault of its
	// Secret will show only when a pod is replaced.
	Working bool

	// writer is the workload of the manifests that will write the Secret, if any.
	writer Provider
}

// Of gathers the facts about a backend.
func Of(b *Backend) *Facts {
	f := &Facts{Backend: b, Pods: b.Pods, FailedCall: FailedCall(b.Hooks)}
	if f.FailedCall != nil {
		f.CallError, _ = symptom.Parse(f.FailedCall.Error)
		f.CallError.Symptom = f.FailedCall.Symptom
	}
	if f.Service != nil {
		if large := b.index.namespaces[b.Namespace.Name]; large != nil {
			f.Backend = new(*b)
			f.Namespace = large.around(f)
		}
		f.Workloads = b.WorkloadsAmong(f.Namespace.Workloads)
		f.Endpoints = b.Endpoints()
		slices.SortStableFunc(f.Workloads, func(a, b *snapshot.Workload) int { return f.Claim(b) - f.Claim(a) })
		f.dropOtherPorts()
	}
	for _, pod := range f.Endpoints {
		if handshake := f.Answer(pod); handshake != nil {
			f.Answers = append(f.Answers, Answer{handshake, pod})
		}
	}
	if f.BeyondPortForward() {
		f.Answers = nil
	}
	if direct := f.Hooks[0].Probes.Direct; direct != nil {
		f.Answers = append(f.Answers, Answer{Handshake: direct})
	}
	f.chooseChain()
	return f
}

// dropOtherPorts leaves out what the Service selects only for its other ports: a pod
// that lacks a named targetPort gets none of its traffic. Where nothing has the name,
// the name is the fault, and everything stays.
func (f *Facts) dropOtherPorts() {
	target, _ := f.TargetPort()
	podDeclares := func(pod *snapshot.Pod) bool { return f.Target(pod) != 0 }
	declares := func(w *snapshot.Workload) bool {
		return podspec.Target(&w.Template, target) != 0 || slices.ContainsFunc(PodsOf(f.Namespace, w), podDeclares)
	}
	first := slices.IndexFunc(f.Workloads, declares)
	if target.Type == intstr.Int || first < 0 && !slices.ContainsFunc(f.Pods, podDeclares) {
		return
	}
	// So does a workload that alone has the certificate: the name leads past it.
	holder := func(w *snapshot.Workload) bool { return f.Claim(w) >= HoldsCert }
	bypassed := first < 0 || !holder(f.Workloads[first])
	f.Workloads = lists.Filter(f.Workloads, func(w *snapshot.Workload) bool { return declares(w) || bypassed && holder(w) })
	f.Pods = lists.Filter(f.Pods, func(pod *snapshot.Pod) bool {
		w := WorkloadOf(f.Namespace, pod)
		// In a rollout that renames the port, only the new pods can ever serve it.
		return podDeclares(pod) || slices.Contains(f.Workloads, w) && !slices.ContainsFunc(PodsOf(f.Namespace, w), podDeclares)
	})
}

// Answer is a handshake and who made it. The pod is nil for a URL.
type Answer struct {
	*snapshot.Handshake
	Pod *snapshot.Pod
}

// Who names the pod or the host in a sentence.
func (a Answer) Who() string {
	if a.Pod == nil {
		return a.ServerName
	}
	return "pod " + a.Pod.Name
}

// BeyondPortForward reports whether the API server reaches a port that we find
// closed on every pod. Port-forward dials localhost, which misses a program that is
// bound to the pod's address or runs in a sandbox such as gVisor or Kata.
func (f *Facts) BeyondPortForward() bool {
	return f.Route() == snapshot.OK && f.FailedCall == nil && len(f.Endpoints) > 0 && !slices.ContainsFunc(f.Endpoints, func(p *snapshot.Pod) bool {
		return f.Answer(p) == nil || f.Answer(p).Outcome != snapshot.Closed
	})
}

// chooseChain finds the served certificate, its Secret, and which of the two to judge.
func (f *Facts) chooseChain() {
	for _, a := range f.Answers {
		if len(a.Chain) > 0 && (f.Served == nil || f.Verifies(f.Served) && !f.Verifies(a.Chain)) {
			f.Served, f.Origin = a.Chain, "the certificate that "+a.Who()+" serves"
			f.lead(a.Pod)
		}
	}
	f.Working = f.Served != nil && f.Verifies(f.Served) ||
		len(f.Answers) == 0 && len(f.Endpoints) > 0 && f.FailedCall == nil
	f.Chain, f.ChainCertainty, f.Secret = f.Served, Proven, f.findSecret()

	if f.Secret != nil && len(f.Secret.Chain) > 0 {
		stored := f.Secret.Chain
		// Beside a certificate that works, one for other names has another use.
		if f.Served == nil && f.Secret.Certainty == Proven || f.ForHost(stored[0]) || f.Secret.Holds(f.Served) {
			f.Chain, f.Origin = stored, "the certificate in Secret "+f.Secret.Name
		}
	}
	if f.Snapshot.InFiles {
		f.foreseeChain()
		return
	}
	if f.Served == nil {
		// With no handshake, a Secret's fault is taken to be the pods' too.
		f.Working = f.Working && (f.Chain == nil || f.Verifies(f.Chain) || f.CallPassed())
	}
	if f.Chain != nil {
		f.Distrusting = lists.Filter(f.Hooks, func(h *snapshot.Hook) bool { return !f.Trusts(h, f.Chain) })
	}
}

// foreseeChain sets the certificate to what it will be once its provider has acted.
func (f *Facts) foreseeChain() {
	s := f.Secret
	if f.Working = false; s == nil {
		return
	}
	if !s.Expected && (s.Owner == nil || !s.Absent) {
		f.writer = f.secretWriter()
	}
	switch job := f.Job(); {
	case s.Expected && s.Chain != nil:
		f.Chain, f.Origin = s.Chain, "the certificate for "+s.Owner.String()
	case f.Chain == nil && job != nil && job.Hosts != nil:
		f.Chain, f.Origin = UnissuedFor(job.Hosts), "the certificate that "+job.String()+" makes"
	case f.Chain == nil, f.writer.Certainty == Proven && len(f.Hooks[0].CABundle.Certs) == 0:
		f.Chain = nil
	default:
		f.Distrusting = lists.Filter(f.Hooks, func(h *snapshot.Hook) bool { return !f.Trusts(h, f.Chain) && f.Injection(h) < Proven })
	}
	if f.ChainCertainty = s.Certainty; !Unissued(f.Chain) && (s.Mount == nil || f.writer.Certainty > Unknown) {
		f.ChainCertainty = Likely
	}
}

// lead puts first the workload of a pod that answers to the backend's name, for its
// Secret to be the one judged: a canary may have its own.
func (f *Facts) lead(pod *snapshot.Pod) {
	if pod == nil || !f.AnswersToName(pod) {
		return
	}
	if i := slices.Index(f.Workloads, WorkloadOf(f.Namespace, pod)); i > 0 {
		f.Workloads[0], f.Workloads[i] = f.Workloads[i], f.Workloads[0]
	}
}

// FailedCall returns the first call by the API server that one of the hooks failed.
func FailedCall(hooks []*snapshot.Hook) *snapshot.Call {
	for _, hook := range hooks {
		if CallFailed(hook.Probes.Call) {
			return hook.Probes.Call
		}
	}
	return nil
}

// External reports whether the backend is not made of pods that we could look at.
func (f *Facts) External() bool {
	return f.Ref == nil || f.Service != nil && !f.Service.Absent && len(f.Service.Selector) == 0
}

// NoEndpoints reports whether the hooks' port is known to have no endpoint.
func (f *Facts) NoEndpoints() bool {
	if f.Service == nil {
		return false
	}
	return f.Service.PodsKnown && len(f.Endpoints) == 0 || f.Service.Endpoints != nil && *f.Service.Endpoints == 0 ||
		slices.Contains(f.Service.EmptyPorts, f.Ref.Port)
}

// SelectsNothing reports whether the Service is absent, or selects neither a pod nor a
// workload.
func (f *Facts) SelectsNothing() bool {
	return f.Service != nil && (f.Service.Absent || f.Service.PodsKnown && f.Namespace.Explored && len(f.Pods)+len(f.Workloads) == 0)
}

// Verified reports whether the API server checks the backend's certificate at all.
func (f *Facts) Verified() bool { return slices.ContainsFunc(f.Hooks, VerifiesTLS) }

// WorkloadNames lists the controllers of the selected pods, once each.
func (f *Facts) WorkloadNames() []string {
	return lists.Set(lists.Map(f.Pods, func(p *snapshot.Pod) string { return p.Workload }))
}

// Subject names the backend's program in a sentence.
func (f *Facts) Subject() string {
	switch {
	case len(f.Workloads) > 0:
		return f.Workloads[0].String()
	case len(f.Pods) > 0:
		return "Pod " + f.Pods[0].Name
	case f.Ref != nil:
		return "The server behind Service " + f.Ref.Name
	default:
		return "The server at " + f.Name
	}
}
