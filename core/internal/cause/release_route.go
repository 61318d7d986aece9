package cause

import (
	"slices"

	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
)

func (q manifestCheck) serviceElsewhere() *Finding {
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
	there := manifestCheck{q.inputAt(meant.Ref(q.Ref.Port))}
	if best < sameName && slices.ContainsFunc(there.Workloads, func(w *snapshot.Workload) bool { return there.registers(w, q.Hooks[0]) == surely }) {
		f.because("%s has the right to correct that when it starts", there.Subject()).warningIf(true)
	}
	return f.warningIf(best == otherWebhook).
		repairedBy(remedy.ByHand("set the service of %s to name %s, namespace %s, wherever the release is installed", briefly(q.Hooks), meant.Name, meant.Namespace))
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
func (q manifestCheck) meant() (*snapshot.Service, int) {
	c := q.releaseIndex
	if namesake := c.namesakes[q.Ref.Name]; namesake != nil {
		return namesake, sameName
	}
	// Another namespace that the release fills has its own products.
	at := berth{q.Ref.Namespace, q.Ref.Port}
	if len(q.whole().Workloads) == 0 {
		at.namespace = backend.Anywhere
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
func (q manifestCheck) makesOwnService() bool {
	return q.anyone(func(w *snapshot.Workload) bool {
		return q.may(w, creating, services, q.Ref.Name) > backend.Forbidden && q.registers(w, q.Hooks[0]) > never
	}, q.Ref.Name, q.Hooks[0].Object)
}

// ownsCRD reports whether a workload of the release is the controller of a CRD
// that the backend converts.
func (q manifestCheck) ownsCRD() bool {
	return slices.ContainsFunc(q.Hooks, func(h *snapshot.Hook) bool { return h.CRD != nil && q.releaseIndex.groups[h.CRD.Group] })
}
