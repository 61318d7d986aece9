package diagnose

import (
	"slices"

	"github.com/tenterhook/tenterhook/core/internal/prose"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
)

func (q forecast) serviceElsewhere() *Finding {
	if q.Service == nil || !q.Service.Absent {
		return nil
	}
	meant, best := q.meant()
	// A hook may be served by another release, or by a Service that a program makes.
	if meant == nil || best < sameName && q.makesOwnService() {
		return nil
	}
	f := found("The hook calls Service %s, but the release has its Service at %s.", q.Name, meant.Ref(0)).
		because("%s", q.vacancy()).
		because("Service %s is at %s:%d", meant.Ref(0), meant.Source.File, meant.Source.Line)
	if meant.Namespace != q.Ref.Namespace && slices.ContainsFunc(q.Hooks, func(h *snapshot.Hook) bool { return h.CRD != nil }) {
		f.because("a CRD often has its namespace hard-coded, because Helm does not template the crds directory")
	}
	// Some programs ship a stand-in for the name, and write their own over it.
	there := forecast{q.inquireAt(meant.Ref(q.Ref.Port))}
	if best < sameName && slices.ContainsFunc(there.Workloads, func(w *snapshot.Workload) bool { return there.registers(w, q.Hooks[0]) == surely }) {
		f.because("%s has the right to correct that when it starts", there.Subject()).warningIf(true)
	}
	return f.warningIf(best == otherWebhook).
		repairedBy(byHand("set the service of %s to name %s, namespace %s, wherever the release is installed", briefly(q.Hooks), meant.Name, meant.Namespace))
}

// The signs that a Service is the one that a hook means, weakest first.
const (
	unrelated = iota
	otherWebhook
	unusedWebhook
	renamed
	sameName
)

// meant returns the Service that is likeliest to be the hooks', or nil, and the sign
// that it is.
func (q forecast) meant() (*snapshot.Service, int) {
	c := q.census
	if namesake := c.namesakes[q.Ref.Name]; namesake != nil {
		return namesake, sameName
	}
	// Another namespace that the release fills has its own products.
	at := berth{q.Ref.Namespace, q.Ref.Port}
	if len(q.whole().Workloads) == 0 {
		at.namespace = snapshot.Anywhere
	}
	// An add-on's webhook is often named after its parent's, and stands beside it.
	free := func(s *snapshot.Service) bool { return !c.called[s] || s.Namespace != q.Ref.Namespace || q.ownsCRD() }
	for _, name := range append([]string{"-" + q.Ref.Name}, endings(q.Ref.Name)...) {
		if i := slices.IndexFunc(c.affixed[at][name], free); i >= 0 {
			return c.affixed[at][name][i], renamed
		}
	}
	switch {
	case c.spare[at] != nil:
		return c.spare[at], unusedWebhook
	case c.taken[at] != nil && q.Hooks[0].API == nil:
		return c.taken[at], otherWebhook
	}
	return nil, unrelated
}

// makesOwnService reports whether a program could both create the hooks' Service
// and tell them its CA.
func (q forecast) makesOwnService() bool {
	return q.anyone(func(w *snapshot.Workload) bool {
		return q.may(w, creating, services, q.Ref.Name) > snapshot.Forbidden && q.registers(w, q.Hooks[0]) > never
	}, q.Ref.Name, q.Hooks[0].Object)
}

// ownsCRD reports whether a workload of the release is the controller of a CRD
// that the backend converts.
func (q forecast) ownsCRD() bool {
	return slices.ContainsFunc(q.Hooks, func(h *snapshot.Hook) bool { return h.CRD != nil && q.census.groups[h.CRD.Group] })
}

func (q forecast) serviceAbsent() *Finding {
	if q.Service == nil || !q.Service.Absent || q.serviceElsewhere() != nil {
		return nil
	}
	f := found("The hook calls Service %s, which is not in the release.", q.Name).because("%s", q.vacancy())
	switch servers := q.census.servers[q.Ref.Namespace]; {
	case q.makesOwnService():
		f.because("a workload of the release has the right to create it").warningIf(true)
	case q.ownsCRD():
		f.because("the release has the CRD's controller, so no other will bring the converter")
	// A namespace where other hooks find their Service may be shared with a parent.
	case len(servers) > 0 && !q.census.calledIn[q.Ref.Namespace]:
		f.because("the release has %s in that namespace", prose.List(servers))
	default:
		f.because("another release may bring it").warningIf(true)
	}
	return f.repairedBy(byHand("switch the webhook and its Service on in the release, or take the hook out of %s", briefly(q.Hooks)))
}

func (q forecast) servicePort() *Finding {
	f := servicePortMismatch.check(q.inquiry)
	if f == nil {
		return nil
	}
	return f.repairedBy(byHand("set the port of %s to one of Service %s, or give the Service port %d", briefly(q.Hooks), q.Service.Name, q.Ref.Port))
}

func (q forecast) selectsNothing() *Finding {
	if !q.SelectsNothing() || q.Service.Absent || q.External() {
		return nil
	}
	f := found("Service %s selects no pod of the release.", q.Service.Name).at(q.Service.Source).because("%s", q.vacancy())
	servers := q.rivals()
	if len(servers) == 0 {
		for _, w := range q.Snapshot.Release.Labelled(snapshot.Anywhere, q.Service) {
			if w.Kind != "Job" && q.Service.Selects(w.PodLabels) {
				return f.because("%s has those labels, but is in namespace %s", w, w.Namespace).
					repairedBy(byHand("put %s and Service %s into one namespace", w, q.Service.Name))
			}
		}
		return f.because("the release has no workload in that namespace").warningIf(true).
			repairedBy(byHand("add the webhook's workload to the release, unless another brings it"))
	}
	home := slices.MaxFunc(servers, func(a, b *snapshot.Workload) int {
		return (q.fitness(a)-q.fitness(b))*backend.FitsService + q.Affinity(a) - q.Affinity(b)
	})
	f.because("%s has pods labelled %s", home, selectorText(home.PodLabels))
	contradicted := false
	for key, value := range q.Service.Selector {
		has, ok := home.PodLabels[key]
		contradicted = contradicted || ok && has != value
	}
	switch {
	case q.holdsOurs(home) && (contradicted || q.may(home, changing, pods, "") == snapshot.Forbidden):
	case !contradicted && q.may(home, changing, pods, "") > snapshot.Forbidden:
		f.because("it has the right to label its own pods").warningIf(true)
	case q.fitness(home) == 0 && q.anyoneMay(creating, deployments):
		f.because("a workload of the release has the right to create another").warningIf(true)
	}
	return f.repairedBy(byHand("set the selector of Service %s to labels that the webhook's pods have", q.Service.Name))
}

func (q forecast) selectsForeign() *Finding {
	target, _ := q.TargetPort()
	suspects := snapshot.Filter(q.Workloads, func(w *snapshot.Workload) bool {
		// A pod that lacks a named port gets none of its traffic.
		return w.Replicas != 0 && !q.holdsOurs(w) && (w.Template.Target(target) != 0 || q.fitness(q.Workloads[0]) < hasPort)
	})
	for _, foreign := range suspects {
		for _, home := range q.Namespace.Workloads {
			// One that is not selected may mount the Secret only to trust the backend,
			// while the backend reads it through the API.
			rival := slices.Contains(q.Workloads, home) ||
				home.Kind != "Job" && q.holdsOurs(home) && (len(foreign.Template.Mounts) > 0 || q.fitness(foreign) < hasPort)
			if !rival || q.fitness(home) < hasPort || q.fitness(home) <= q.fitness(foreign) {
				continue
			}
			f := found("Service %s will send the hook's traffic to %s, but %s serves it.", q.Service.Name, foreign, home).at(q.Service.Source).
				because("its selector %s matches the pods of %s", selectorText(q.Service.Selector), foreign)
			if q.holdsOurs(home) {
				f.because("only %s mounts the certificate for %s", home, q.Host)
			} else {
				f.because("only %s declares port %s", home, target.String()).warningIf(true)
			}
			return f.repairedBy(byHand("set the selector of Service %s to labels that only the pods of %s have", q.Service.Name, home))
		}
	}
	return nil
}
