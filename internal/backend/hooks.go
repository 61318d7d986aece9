package backend

import (
	"slices"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/lists"
)

// HooksServedBy lists the hooks that the workloads serve, bystanders included.
func (f *Facts) HooksServedBy(workloads []*snapshot.Workload) []*snapshot.Hook {
	var hooks []*snapshot.Hook
	for _, service := range f.Namespace.Services {
		if service == f.Service || slices.ContainsFunc(workloads, func(w *snapshot.Workload) bool { return Selects(service, w.PodLabels) }) {
			hooks = append(hooks, lists.Filter(f.HooksOf(service), VerifiesTLS)...)
		}
	}
	slices.SortStableFunc(hooks, CompareHooks)
	return hooks
}

// HooksVerifying lists the dependents that a new certificate in the serving Secret concerns. One
// that has its own in another of the pod's Secrets keeps its caBundle as it is.
func (f *Facts) HooksVerifying(workloads []*snapshot.Workload) []*snapshot.Hook {
	return lists.Filter(f.HooksServedBy(workloads), func(h *snapshot.Hook) bool {
		fits := func(e snapshot.Entry) bool { return len(e.Certs) > 0 && e.Certs[0].VerifyHostname(HostOf(h)) == nil }
		return HostOf(h) == f.Host || lists.Find(f.Secret.Entries, fits) != nil ||
			!f.mountsEntry(func(e snapshot.Entry) bool { return fits(e) && f.Trusts(h, e.Certs) })
	})
}

// Accepted reports whether the certificate that another hook meets passes its check.
func (f *Facts) Accepted(hook *snapshot.Hook) bool {
	there := f.At(*hook.Service)
	there.Hooks, there.Host = []*snapshot.Hook{hook}, HostOf(hook)
	theirs := Of(there)
	return slices.ContainsFunc(theirs.Answers, theirs.Accepts)
}

// WholeRegistration reports whether all the hooks of a hook's registration are among some. A
// deletion or an injector acts on every one, other backends' too.
func WholeRegistration(some []*snapshot.Hook, hook *snapshot.Hook) bool {
	beside := lists.Filter(some, func(h *snapshot.Hook) bool { return h.Kind == hook.Kind && h.Object == hook.Object })
	return hook.Admission == nil || len(beside) > hook.Admission.Peers
}

// BrokenByRestart lists the other hooks that accept what the pods serve, and would not
// accept what a restart has them load.
func (f *Facts) BrokenByRestart() []*snapshot.Hook {
	if f.Secret == nil || f.Secret.Chain == nil || f.Served == nil || f.Secret.Holds(f.Served) {
		return nil
	}
	next := f.Secret.Chain
	return lists.Filter(f.HooksVerifying(f.Mounters()), func(h *snapshot.Hook) bool {
		return f.Accepted(h) && (!f.Trusts(h, next) || next[0].VerifyHostname(HostOf(h)) != nil)
	})
}
