package backend

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/podspec"
)

// In a cluster, field managers show who has written an object. Of manifests, only a
// workload's rights tell that it will.

// likeliest returns the workload that is surest to do something for the backend, or nil.
// One of another namespace is asked only if it names one of the objects.
func (f *Facts) likeliest(does func(*snapshot.Workload) Certainty, objects ...string) (likeliest *snapshot.Workload, certainty Certainty) {
	if !f.Snapshot.InFiles {
		return nil, Unknown
	}
	index := f.index.workloads()
	workloads := slices.Concat(f.Workloads, f.Namespace.Workloads, index.get(byRights, f.Namespace.Name, ""))
	for _, name := range objects {
		workloads = slices.Concat(workloads, lists.First(index.get(byObjectNamed, f.Namespace.Name, name), maxSearched), lists.First(index.get(byObjectNamed, "", name), maxSearched))
	}
	for i, w := range workloads {
		if certainty < Proven && !slices.Contains(workloads[:i], w) {
			if this := does(w); this > certainty {
				likeliest, certainty = w, this
			}
		}
	}
	return likeliest, certainty
}

// AnyoneMay reports whether the manifests let a running workload of the backend's
// namespace act on an object.
func (f *Facts) AnyoneMay(verbs []string, resource schema.GroupResource, name string) bool {
	w, _ := f.likeliest(func(w *snapshot.Workload) Certainty {
		if w.Namespace == f.Namespace.Name && w.Replicas > 0 && f.May(w, verbs, resource, name) > Forbidden {
			return Proven
		}
		return Unknown
	}, name)
	return w != nil
}

// MakesOwnService reports whether a program may both create the hooks' Service and tell
// them its CA.
func (f *Facts) MakesOwnService() bool {
	w, _ := f.likeliest(func(w *snapshot.Workload) Certainty {
		if w.Namespace == f.Namespace.Name && f.May(w, Creating, Services, f.Ref.Name) > Forbidden {
			return f.Registers(w, f.Hooks[0])
		}
		return Unknown
	}, f.Ref.Name, f.Hooks[0].Object)
	return w != nil
}

// HasController reports whether the manifests have the controller of a CRD that the
// backend converts.
func (f *Facts) HasController() bool {
	return slices.ContainsFunc(f.Hooks, func(h *snapshot.Hook) bool {
		return h.CRD != nil && len(f.index.workloads().get(byAPIGroup, "", h.CRD.Group)) > 0
	})
}

// uses is how sure it is that a workload uses a permission for the backend. Operators
// have wide rights for other reasons, so these say little where the manifests name
// another provider, and nothing in another namespace.
func (f *Facts) uses(w *snapshot.Workload, permission Permission) Certainty {
	switch {
	case permission == ByName:
		return Proven
	case f.Ref != nil && w.Namespace != f.Ref.Namespace, permission == Forbidden && w.Rights != nil:
		return Unknown
	case permission == ByResource && (w.Kind == "Job" || !f.Delegates()):
		return Proven
	}
	return Likely
}

// Delegates reports whether cert-manager or OpenShift is asked for the backend's certificate.
func (f *Facts) Delegates() bool {
	return f.Certificate() != nil || f.Secret != nil && (f.Secret.Expected || f.Secret.Name == f.OpenShiftSecret()) ||
		slices.ContainsFunc(f.Hooks, func(h *snapshot.Hook) bool { return h.Meta.Annotations[snapshot.InjectFromCertificate] != "" })
}

// Registers is how sure it is that a workload will write a hook's registration.
func (f *Facts) Registers(w *snapshot.Workload, hook *snapshot.Hook) Certainty {
	// An add-on has its rights from its parent. It ships an empty Secret that it
	// does not mount for no other reason than to fill it.
	if s := f.Secret; w.Rights == nil && s != nil && s.Mount == nil && !s.Absent && len(s.Entries) == 0 && slices.Contains(f.Workloads, w) {
		return Proven
	}
	if len(f.PatchedInstead(w, hook)) > 0 {
		return Unknown
	}
	return f.uses(w, allows(w.Grants, Changing, ResourceOf(hook.Kind), "", hook.Object))
}

// PatchedInstead lists the webhook configurations that a Job is told to patch, if the hook's
// is not among them. One that is told only of a Secret leaves that to the others of its account.
func (f *Facts) PatchedInstead(w *snapshot.Workload, hook *snapshot.Hook) []string {
	told := w.Configurations
	if w.Kind == "Job" && len(told) == 0 && len(w.Template.Mentions) > 0 {
		for _, other := range f.Namespace.Workloads {
			if other.Template.ServiceAccount == w.Template.ServiceAccount {
				told = append(told, other.Configurations...)
			}
		}
	}
	if hook.Admission == nil || slices.Contains(told, hook.Object) || slices.Contains(told, hook.Name) {
		return nil
	}
	return told
}

// SelfRegistered is how sure it is that any workload will.
func (f *Facts) SelfRegistered(hook *snapshot.Hook) Certainty {
	_, certainty := f.likeliest(func(w *snapshot.Workload) Certainty { return f.Registers(w, hook) }, hook.Object)
	return certainty
}

// secretWriter is the workload that will write the serving Secret, as its provider.
func (f *Facts) secretWriter() Provider {
	switch w, certainty := f.likeliest(f.fills, append(lists.Map(f.Hooks, func(h *snapshot.Hook) string { return h.Object }), f.Secret.Name)...); {
	case w == nil:
		return Provider{}
	case w.Kind == "Job":
		return Provider{NoProvider, w.String(), certainty}
	default:
		return Provider{SelfManaged, w.String(), certainty}
	}
}

// fills is how sure it is that a workload will write the serving Secret.
func (f *Facts) fills(w *snapshot.Workload) Certainty {
	s := f.Secret
	if f.waitsForSecret(w) {
		return Unknown
	}
	permission := f.May(w, Changing, Secrets, s.Name)
	named := permission == ByName || slices.Contains(w.Template.Mentions, s.Name)
	if s.Absent || w.Kind == "Job" && permission == Forbidden {
		permission = f.May(w, Creating, Secrets, s.Name)
	}
	switch {
	case named && permission > Forbidden:
		return Proven
	case w.Kind == "Job" && !named && len(w.Template.Mentions) > 0:
		return Unknown
	case w.Kind == "Job" || f.uses(w, permission) == Unknown:
		return f.uses(w, permission)
	}
	// A program that makes its own certificate has to hand out its CA too.
	trusted := Unknown
	for _, hook := range f.Hooks {
		if hook.Meta.Annotations[snapshot.InjectFromSecret] != "" {
			trusted = Proven
		}
		trusted = max(trusted, f.Registers(w, hook))
	}
	return min(f.uses(w, permission), trusted)
}

// LackingRights returns the workload that is best placed to fill an empty or absent serving
// Secret, and what it would have to write for that and may not.
func (f *Facts) LackingRights() (w *snapshot.Workload, objects []string) {
	s, verbs := f.Secret, Changing
	if s.Absent {
		verbs = Creating
	}
	told := lists.Filter(f.Namespace.Workloads, func(w *snapshot.Workload) bool { return slices.Contains(w.Template.Mentions, s.Name) })
	able := lists.Filter(slices.Concat(told, f.Workloads), func(w *snapshot.Workload) bool { return w.Rights != nil && !f.waitsForSecret(w) })
	if len(able) == 0 || f.Delegates() || f.writer.Certainty > Unknown || slices.ContainsFunc(s.Entries, func(e snapshot.Entry) bool { return !e.Empty }) {
		return nil, nil
	}
	if w = able[0]; f.May(w, verbs, Secrets, s.Name) == Forbidden {
		objects = append(objects, "Secret "+s.Name)
	}
	for _, hook := range f.Hooks {
		if f.Injection(hook) == Unknown {
			objects = append(objects, string(hook.Kind)+" "+hook.Object)
		}
	}
	return w, lists.Distinct(objects)
}

// waitsForSecret reports whether a workload cannot start until the serving Secret is provided.
func (f *Facts) waitsForSecret(w *snapshot.Workload) bool {
	s, mount := f.Secret, podspec.MountOf(&w.Template, f.Secret.Name)
	return w.Namespace == s.Namespace && mount != nil && !mount.Optional &&
		(s.Absent || slices.ContainsFunc(mount.Keys, func(key string) bool { return s.Entry(key) == nil }))
}
