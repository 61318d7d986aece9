package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tenterhook/tenterhook/core/internal/prose"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
)

// forecast is an inquiry into a release that is not installed yet. There is no pod
// to ask, and much that looks missing will be provided. So a finding is an error
// only where the manifests leave no other outcome, and its plan is an edit of them.
type forecast struct{ *inquiry }

// forecasts holds the causes that manifests can show.
var forecasts = map[ID]func(forecast) *Finding{
	WrongServiceRef:            forecast.serviceElsewhere,
	OrphanedRegistration:       forecast.serviceAbsent,
	ServicePortMismatch:        forecast.servicePort,
	SelectorMatchesNothing:     forecast.selectsNothing,
	SelectorMatchesForeignPods: forecast.selectsForeign,
	KubeletPortClash:           forecast.kubeletPort,
	TargetPortMismatch:         forecast.targetPort,
	SelfDeadlock:               forecast.deadlock,
	BackendDown:                forecast.noReplicas,
	CertSecretMissing:          forecast.secretMissing,
	CertSecretInvalid:          forecast.secretInvalid,
	CertNoSAN:                  shipped(certNoSAN, replaceCertificate),
	CertNameMismatch:           forecast.certificateNames,
	CertExpired:                shipped(certExpired, replaceCertificate),
	CertNotYetValid:            shipped(certNotYetValid, replaceCertificate),
	CertUnusable:               shipped(certUnusable, replaceCertificate),
	CertExpiring:               shipped(certExpiring, replaceCertificate),
	ChainIncomplete:            shipped(chainIncomplete, "append the intermediate CA to the certificate for %s in its Secret"),
	CAExpired:                  shipped(caExpired, "ship a new CA and a new certificate for %s"),
	CAInjectionBroken:          forecast.injection,
	CABundleInvalid:            forecast.bundleInvalid,
	CABundleMissing:            forecast.bundleMissing,
	CABundleStale:              forecast.bundleStale,
}

// examine checks one cause, by the rules for a cluster or those for a release.
func (q *inquiry) examine(cause *Cause) *Finding {
	if q.Snapshot.Release == nil {
		return cause.check(q)
	}
	if check := forecasts[cause.ID]; check != nil {
		return check(forecast{q})
	}
	return nil
}

// whole is all of the backend's namespace, which is for looking up, never for a search.
func (q forecast) whole() *snapshot.Namespace { return q.Snapshot.Namespace(q.Namespace.Name) }

// prepare sets the evidence to what it will be once the providers have acted.
func (q forecast) prepare() {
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
			q.Distrusting = snapshot.Filter(q.Hooks, func(h *snapshot.Hook) bool { return q.Chain != nil && !q.Trusts(h, q.Chain) })
		}
	}
	if q.Secret == nil || q.Secret.Mount == nil && q.mountsUnknownCertificate() || q.overwritten() {
		q.Chain = nil
	}
	q.Distrusting = snapshot.Filter(q.Distrusting, func(h *snapshot.Hook) bool { return q.Chain != nil && q.unprovided(h) })
}

// namesakeStore tells apart the certificates of a pod that serves several Services,
// by the name of their Secrets. It is nil where no other is likelier than the store.
func (q forecast) namesakeStore() *backend.ServingSecret {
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
func (q forecast) mountsUnknownCertificate() bool {
	return slices.ContainsFunc(q.Spec().Mounts, func(m snapshot.Mount) bool {
		return m.Purpose >= snapshot.ForTLS && q.Namespace.Secret(m.Secret).Absent
	})
}

// hasPort is the fitness of a workload that mentions the target port.
const hasPort = 2

// fitness ranks the workloads by how evidently the Service's port is theirs.
func (q forecast) fitness(w *snapshot.Workload) int {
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

// at places a finding on the object that has to change.
func (f *Finding) at(source *snapshot.Source) *Finding {
	f.Source = source
	return f
}

// briefly names the hooks' object, or counts them: a finding lists them anyway.
func briefly(hooks []*snapshot.Hook) string {
	objects := prose.Set(prose.Map(hooks, func(h *snapshot.Hook) string { return h.Object }))
	if len(objects) == 1 {
		return objects[0]
	}
	return fmt.Sprintf("%d registrations", len(objects))
}

// deadlock warns of a hook that works until the day when all its pods are lost.
func (q forecast) deadlock() *Finding {
	for _, w := range q.Workloads {
		hooks := snapshot.Filter(q.Hooks, func(h *snapshot.Hook) bool {
			return h.Admission != nil && len(h.Admission.MatchConditions) == 0 && q.covers(h, podWrite, w)
		})
		if len(hooks) > 0 {
			return found("%s can get no pod while it has none, because its own hook must admit it first.", w).
				because("%s fails closed on pods of namespace %s", hooks[0].Name, w.Namespace).
				breaking(hooks).warningIf(true).
				repairedBy(byHand("leave namespace %s out of the namespaceSelector of %s", w.Namespace, briefly(hooks)))
		}
	}
	return nil
}

func (q forecast) noReplicas() *Finding {
	if len(q.Workloads) == 0 || slices.ContainsFunc(q.Workloads, func(w *snapshot.Workload) bool { return w.Replicas != 0 }) {
		return nil
	}
	w := q.Workloads[0]
	return found("%s is scaled to zero.", w).at(w.Source).because("its replicas field is 0").
		warningIf(q.anyoneMay(changing, deployments)).
		repairedBy(byHand("give %s a replica, or leave %s out of the release", w, briefly(q.Hooks)))
}
