package cause

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
)

// Who will provide a release's certificate and its caBundle. Annotations and
// Certificates say so outright; of a program, only its rights tell.

// prospect is how sure it is that something will be provided.
type prospect int

const (
	never prospect = iota
	perhaps
	surely
)

var (
	reading  = []string{"get", "list", "watch"}
	creating = []string{"create"}
	changing = []string{"update", "patch"}
)

// may is a workload's leave to act on an object of the backend's namespace.
func (q manifestCheck) may(w *snapshot.Workload, verbs []string, resource schema.GroupResource, name string) backend.Permission {
	return q.Release.Allows(w, backend.Access{Verbs: verbs, GroupResource: resource, Namespace: q.Namespace.Name, Name: name})
}

// anyone reports whether a workload of the backend's namespace is able to do
// something with its powers, or with a right to one of the objects.
func (q manifestCheck) anyone(able func(*snapshot.Workload) bool, objects ...string) bool {
	for w := range q.actors(objects...) {
		if w.Namespace == q.Namespace.Name && able(w) {
			return true
		}
	}
	return false
}

func (q manifestCheck) anyoneMay(verbs []string, resource schema.GroupResource) bool {
	return q.anyone(func(w *snapshot.Workload) bool {
		return w.Replicas > 0 && q.may(w, verbs, resource, "") > backend.Forbidden
	})
}

// best is the best prospect that any workload offers of writing one of the objects.
func (q manifestCheck) best(offer func(*snapshot.Workload) prospect, objects ...string) prospect {
	best := never
	for w := range q.actors(objects...) {
		if best = max(best, offer(w)); best == surely {
			break
		}
	}
	return best
}

// inferred is what a workload's leave says of its purpose. Operators have wide
// rights for other reasons, so these say little where the manifests name another
// provider, and nothing in another namespace.
func (q manifestCheck) inferred(w *snapshot.Workload, permission backend.Permission) prospect {
	switch {
	case permission == backend.ByName:
		return surely
	case q.Ref != nil && w.Namespace != q.Ref.Namespace, permission == backend.Forbidden && w.Rights != nil:
		return never
	case permission == backend.ByResource && (w.Kind == "Job" || !q.delegates()):
		return surely
	}
	return perhaps
}

// delegates reports whether the manifests ask cert-manager or OpenShift for the
// backend's certificate.
func (q manifestCheck) delegates() bool {
	return q.Certificate() != nil || q.requester() != nil ||
		slices.ContainsFunc(q.Hooks, func(h *snapshot.Hook) bool { return h.Meta.Annotations[snapshot.InjectFromCertificate] != "" })
}

// stuck reports whether a workload cannot start until the store is provided.
func (q manifestCheck) stuck(w *snapshot.Workload) bool {
	if q.Secret == nil || w.Namespace != q.Secret.Namespace || q.overwritten() {
		return false
	}
	mount := w.Template.Mount(q.Secret.Name)
	return mount != nil && !mount.Optional &&
		(q.Secret.Absent || slices.ContainsFunc(mount.Keys, func(key string) bool { return q.Secret.Entry(key) == nil }))
}

// registers is the prospect that a workload writes a hook's caBundle.
func (q manifestCheck) registers(w *snapshot.Workload, hook *snapshot.Hook) prospect {
	if w.Rights != nil && !w.Rights.Registrations {
		return never
	}
	// An add-on has its rights from its parent. It ships an empty Secret that it
	// does not mount for no other reason than to fill it.
	if s := q.Secret; w.Rights == nil && s != nil && s.Mount == nil && !s.Absent && len(s.Entries) == 0 && slices.Contains(q.Workloads, w) {
		return surely
	}
	return q.inferred(w, q.Release.Allows(w, backend.Access{Verbs: changing, GroupResource: hook.Kind.Resource(), Name: hook.Object}))
}

// fills is the prospect that a workload writes the store.
func (q manifestCheck) fills(w *snapshot.Workload) prospect {
	s := q.Secret
	if w.Rights != nil && !w.Rights.Secrets || q.stuck(w) {
		return never
	}
	permission := q.may(w, changing, secrets, s.Name)
	named := permission == backend.ByName || slices.Contains(w.Template.Mentions, s.Name)
	if s.Absent || w.Kind == "Job" && permission == backend.Forbidden {
		permission = q.may(w, creating, secrets, s.Name)
	}
	switch {
	case named && permission > backend.Forbidden:
		return surely
	case w.Kind == "Job" && !named && len(w.Template.Mentions) > 0:
		return never
	case w.Kind == "Job":
		return q.inferred(w, permission)
	}
	// A program that makes its own certificate has to hand out its CA too.
	trusted := never
	for _, hook := range q.Hooks {
		if hook.Meta.Annotations[snapshot.InjectFromSecret] != "" {
			trusted = surely
		}
		trusted = max(trusted, q.registers(w, hook))
	}
	return min(q.inferred(w, permission), trusted)
}

// overwritten reports whether a controller is asked to write the store, whatever
// the manifests put there.
func (q manifestCheck) overwritten() bool {
	return q.Certificate() != nil || q.Release.Promised[q.Secret.Namespace+"/"+q.Secret.Name] ||
		q.Snapshot.Platform.OpenShift && q.requester() != nil
}

// storeProspect is the prospect that anybody writes the store.
func (q manifestCheck) storeProspect() prospect {
	if q.overwritten() {
		return surely
	}
	return q.best(q.fills, append(lists.Map(q.Hooks, func(h *snapshot.Hook) string { return h.Object }), q.Secret.Name)...)
}

// bundleProspect is the prospect that anybody writes a hook's caBundle.
func (q manifestCheck) bundleProspect(hook *snapshot.Hook) prospect {
	annotations := hook.Meta.Annotations
	asks := annotations[snapshot.InjectFromCertificate] != "" || annotations[snapshot.InjectFromSecret] != "" || backend.AsksOpenShift(hook)
	if asks && q.injectionFault(hook) == "" || annotations[snapshot.InjectAPIServerCA] == "true" {
		return surely
	}
	return q.registrarProspect(hook)
}

// registrarProspect is the prospect that a workload of the release does.
func (q manifestCheck) registrarProspect(hook *snapshot.Hook) prospect {
	return q.best(func(w *snapshot.Workload) prospect { return q.registers(w, hook) }, hook.Object)
}

// unprovided reports whether a hook may be left with the caBundle that it ships.
func (q manifestCheck) unprovided(hook *snapshot.Hook) bool {
	return hook.Verified() && q.bundleProspect(hook) < surely
}

// requester is the Service that asks OpenShift for the store, or nil.
func (q manifestCheck) requester() *snapshot.Service {
	switch {
	case q.Secret == nil:
		return nil
	case q.OpenShiftSecret() == q.Secret.Name:
		return q.Service
	}
	return q.Release.Requester(q.Secret.Secret)
}

// promisedSecrets lists those into which a certificate for the backend's name will
// be issued.
func (q manifestCheck) promisedSecrets() []string {
	names := lists.Map(lists.Filter(q.Namespace.Certificates, q.IssuesForHost), func(i *snapshot.Certificate) string { return i.Secret })
	if name := q.OpenShiftSecret(); name != "" && q.Snapshot.Platform.OpenShift {
		names = append(names, name)
	}
	return names
}

// promisedStore is the one of them that the workload takes, or should, or nil.
func (q manifestCheck) promisedStore() *backend.ServingSecret {
	var chosen *backend.ServingSecret
	for _, name := range q.promised {
		mount := q.Spec().Mount(name)
		if mount != nil && (chosen == nil || chosen.Mount == nil || mount.Purpose > chosen.Mount.Purpose) ||
			chosen == nil && (q.Secret == nil || q.Secret.Mount == nil) {
			absent := &snapshot.Secret{Meta: snapshot.Meta{Namespace: q.Namespace.Name, Name: name}, Absent: true}
			chosen = q.OpenSecret(cmp.Or(q.Namespace.Secret(name), absent), mount)
			chosen.Certain = true
		}
	}
	return chosen
}

// holdsOurs reports whether a workload mounts a Secret that has, or will have, a
// certificate for the backend's name.
func (q manifestCheck) holdsOurs(w *snapshot.Workload) bool {
	return slices.ContainsFunc(w.Template.Mounts, func(m snapshot.Mount) bool {
		return slices.Contains(q.promised, m.Secret) || slices.ContainsFunc(q.whole().Secret(m.Secret).Certificates(), q.ForHost)
	})
}
