package backend

import (
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/lists"
)

// OfWorkload gathers the facts about one workload, taken for all that is behind a
// Service's port. No hook need lead there, so they have no hooks and no answers.
func OfWorkload(snap *snapshot.Snapshot, w *snapshot.Workload, ref snapshot.ServiceRef) *Facts {
	f := &Facts{Backend: (&Backend{Snapshot: snap, index: indexOf(snap)}).At(ref), Workloads: []*snapshot.Workload{w}}
	f.Pods = f.Namespace.PodsOf(w)
	f.Endpoints = lists.Filter(f.Pods, func(p *snapshot.Pod) bool { return p.Ready })
	return f
}

// SecretServing is the Secret from which the backend took a chain or, for none, would
// take its certificate. It may be nil.
func (f *Facts) SecretServing(chain snapshot.Certificates) *ServingSecret {
	serving := *f
	serving.Served = chain
	return serving.findSecret()
}
