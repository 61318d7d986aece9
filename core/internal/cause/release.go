package cause

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
)

// manifestCheck is an input into a release that is not installed yet. There is no pod
// to ask, and much that looks missing will be provided. So a finding is an error
// only where the manifests leave no other outcome, and its plan is an edit of them.
type manifestCheck struct{ *input }

// examine checks one cause, by the rules for a cluster or those for a release.
func (q *input) examine(cause *Cause) *Finding {
	if q.Release == nil {
		return cause.check(q)
	}
	if cause.inFilesAdvice != "" {
		return manifestCheck{q}.shipped(cause.check, cause.Family, cause.inFilesAdvice)
	}
	if cause.inFiles != nil {
		return cause.inFiles(manifestCheck{q})
	}
	return nil
}

// whole is all of the backend's namespace, which is for looking up, never for a search.
func (q manifestCheck) whole() *snapshot.Namespace { return q.Snapshot.Namespace(q.Namespace.Name) }

// prepare sets the evidence to what it will be once the providers have acted.
func (q manifestCheck) prepare() {
	q.promised = q.promisedSecrets()
	// The first workload is the one whose Secret is looked for.
	slices.SortStableFunc(q.Workloads, func(a, b *snapshot.Workload) int { return q.fitness(b) - q.fitness(a) })
	if len(q.Workloads) == 0 {
		return
	}
	q.ChooseChain()
	if q.Chain == nil || !q.ForHost(q.Chain[0]) {
		if likelier := cmp.Or(q.promisedStore(), q.namesakeStore()); likelier != nil {
			q.Secret, q.Chain, q.Origin = likelier, likelier.Chain, "the certificate in Secret "+likelier.Name
			q.Distrusting = lists.Filter(q.Hooks, func(h *snapshot.Hook) bool { return q.Chain != nil && !q.Trusts(h, q.Chain) })
		}
	}
	if q.Secret == nil || q.Secret.Mount == nil && q.mountsUnknownCertificate() || q.overwritten() {
		q.Chain = nil
	}
	q.Distrusting = lists.Filter(q.Distrusting, func(h *snapshot.Hook) bool { return q.Chain != nil && q.unprovided(h) })
}

// namesakeStore tells apart the certificates of a pod that serves several Services,
// by the name of their Secrets. It is nil where no other is likelier than the store.
func (q manifestCheck) namesakeStore() *backend.ServingSecret {
	if q.Secret == nil || q.Secret.Mount == nil || strings.HasPrefix(q.Secret.Name, q.Ref.Name) {
		return nil
	}
	for _, mount := range q.Spec().Mounts {
		if mount.Purpose >= q.Secret.Mount.Purpose && strings.HasPrefix(mount.Secret, q.Ref.Name) {
			namesake := q.OpenSecret(q.Namespace.Secret(mount.Secret), &mount)
			namesake.Certain = q.Secret.Certain
			return namesake
		}
	}
	return nil
}

// mountsUnknownCertificate reports whether the workload may well take its
// certificate from a Secret whose values are not in the manifests.
func (q manifestCheck) mountsUnknownCertificate() bool {
	return slices.ContainsFunc(q.Spec().Mounts, func(m snapshot.Mount) bool {
		return m.Purpose >= snapshot.ForTLS && q.Namespace.Secret(m.Secret).Absent
	})
}

// hasPort is the fitness of a workload that mentions the target port.
const hasPort = 2

// fitness ranks the workloads by how evidently the Service's port is theirs.
func (q manifestCheck) fitness(w *snapshot.Workload) int {
	target, _ := q.TargetPort()
	fitness := 0
	if w.Template.Has(target) {
		fitness += hasPort
	}
	if q.holdsOurs(w) {
		fitness++
	}
	return fitness
}

// briefly names the hooks' object, or counts them: a finding lists them anyway.
func briefly(hooks []*snapshot.Hook) string {
	objects := lists.Set(lists.Map(hooks, func(h *snapshot.Hook) string { return h.Object }))
	if len(objects) == 1 {
		return objects[0]
	}
	return fmt.Sprintf("%d registrations", len(objects))
}
