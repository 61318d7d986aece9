package backend

import (
	"slices"
	"time"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/lists"
)

// OfWorkload gathers the facts about one workload, taken for all that is behind a
// Service's port. No hook need lead there, so they have no hooks and no answers.
func OfWorkload(snap *snapshot.Snapshot, w *snapshot.Workload, ref snapshot.ServiceRef) *Facts {
	f := &Facts{Backend: (&Backend{Snapshot: snap, index: indexOf(snap)}).At(ref), Workloads: []*snapshot.Workload{w}}
	f.Pods = PodsOf(f.Namespace, w)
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

// WorkloadOf returns the workload that runs a pod, or nil.
func WorkloadOf(n *snapshot.Namespace, pod *snapshot.Pod) *snapshot.Workload {
	return lists.LookUp(n.Workloads, pod.Workload)
}

// PodsOf lists the pods of a workload that are not on their way out.
func PodsOf(n *snapshot.Namespace, w *snapshot.Workload) []*snapshot.Pod {
	return lists.Filter(n.Pods, func(p *snapshot.Pod) bool { return !p.Leaving && p.Workload == w.Key() })
}

// Running reports whether any container of a pod runs.
func Running(pod *snapshot.Pod) bool {
	return slices.ContainsFunc(pod.Statuses, func(s snapshot.ContainerStatus) bool { return s.Running })
}

// Flapping reports whether a container of a pod has exited within the longest
// back-off of the kubelet.
func Flapping(pod *snapshot.Pod, now time.Time) bool {
	return slices.ContainsFunc(pod.Statuses, func(s snapshot.ContainerStatus) bool { return now.Sub(s.Exited) < 6*time.Minute })
}

// Surges reports whether old pods stay until new ones are ready.
func Surges(r snapshot.Rollout) bool { return r == snapshot.Surging || r == snapshot.Spreading }

// Rolls reports whether a change of the template replaces every pod.
func Rolls(r snapshot.Rollout) bool {
	return r != snapshot.OnDelete && r != snapshot.Partitioned && r != snapshot.Paused
}
