package backend

import (
	"slices"

	"github.com/tenterhook/tenterhook/core/snapshot"
)

// HooksServedBy lists the hooks that the workloads serve, bystanders included.
func (f *Facts) HooksServedBy(workloads []*snapshot.Workload) []*snapshot.Hook {
	if f.Snapshot.Release != nil {
		return f.Hooks // Advice takes the place of a release's plans, so no search pays.
	}
	return snapshot.Filter(f.Snapshot.Hooks, func(h *snapshot.Hook) bool {
		if h.Service == nil || h.Service.Namespace != f.Ref.Namespace || !h.Verified() {
			return false
		}
		service := f.Namespace.Service(h.Service.Name)
		return service == f.Service ||
			service != nil && slices.ContainsFunc(workloads, func(w *snapshot.Workload) bool { return service.Selects(w.PodLabels) })
	})
}

// HooksVerifying lists the dependents that a new certificate in the serving Secret concerns. One
// that has its own in another of the pod's Secrets keeps its caBundle as it is.
func (f *Facts) HooksVerifying(workloads []*snapshot.Workload) []*snapshot.Hook {
	return snapshot.Filter(f.HooksServedBy(workloads), func(h *snapshot.Hook) bool {
		fits := func(e snapshot.Entry) bool { return len(e.Certs) > 0 && e.Certs[0].VerifyHostname(h.Host()) == nil }
		return h.Host() == f.Host || f.Secret.Find(fits) != nil ||
			!f.mountsEntry(func(e snapshot.Entry) bool { return fits(e) && f.Trusts(h, e.Certs) })
	})
}

// Accepted reports whether the certificate that another hook meets passes its check.
func (f *Facts) Accepted(hook *snapshot.Hook) bool {
	there := f.Snapshot.BackendAt(*hook.Service)
	there.Hooks, there.Host = []*snapshot.Hook{hook}, hook.Host()
	theirs := Of(f.Snapshot, there)
	return slices.ContainsFunc(theirs.Answers, theirs.Accepts)
}
