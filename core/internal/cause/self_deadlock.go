package cause

import (
	"fmt"
	"slices"

	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
)

var selfDeadlock = &Cause{
	ID: "self-deadlock", Family: Backend, Traits: RefusesPods,
	Title:       "The hook blocks its own backend",
	Explanation: "A fail-closed hook covers its own pods, or the kube-root-ca.crt ConfigMap that they mount. Once no pod is left to admit them, none can start.",
	Tell:        "kubectl describe on the ReplicaSet shows FailedCreate with the hook's own name, or the pod waits for kube-root-ca.crt.",
	Repair:      "Adds a match condition that exempts only the backend's own objects, by namespace, name and the controller that creates them, then wakes that controller. The condition is removed once the pods are up, unless --allow exempt-own-pods keeps it.",
	Symptoms:    Weights{symptom.NoEndpoints: 5, symptom.ConnectionRefused: 4, symptom.RootCAMissing: 9},
	Clues:       []symptom.Clue{symptom.OwnPods},
	check:       checkDeadlock,
	inFiles:     manifestCheck.deadlock,
}

func checkDeadlock(q *input) *Finding {
	if q.Working {
		return nil
	}
	for _, w := range q.Workloads {
		if w.Replicas == 0 {
			continue
		}
		hooks, pods := q.Blockers(w), q.Namespace.PodsOf(w)
		f := found("%s cannot get a pod, because its own hook must admit it first.", w)
		if pod, notice := q.Notice(symptom.RootCAMissing); pod != nil && !pod.Running() && q.NoEndpoints() && q.MayBlock(backend.RootCAWrite, w) {
			f.Summary = fmt.Sprintf("%s cannot start, because its own hook must first admit the ConfigMap %s that it mounts.", w, snapshot.RootCA)
			return f.because("pod %s: %s", pod.Name, notice.Text).repairedBy(q.remedy.Exempt(w, hooks))
		}
		switch refuser := q.Refuser(w); {
		case backend.LacksAccount(w) && q.MayBlock(backend.AccountWrite, w):
			f.Summary = fmt.Sprintf("%s cannot get a pod, because its own hook must first admit its ServiceAccount.", w)
			f.because("%s: %s", w, w.Blocked.Text)
		case refuser != nil && q.leadsBack(refuser):
			f.because("%s: %s", w, w.Blocked.Text)
			if !slices.Contains(hooks, refuser) {
				hooks = append(hooks, refuser)
			}
		case len(pods) == 0 && w.Blocked == nil && len(hooks) > 0 && (q.MayBlock(backend.PodWrite, w) || q.MayBlock(backend.ReplicaSetWrite, w) && w.Kind == "Deployment" && len(w.Revisions) == 0):
			f.because("it has no pod, and %s fails closed on what makes one in namespace %s", hooks[0].Name, w.Namespace)
		default:
			continue
		}
		return f.repairedBy(q.remedy.Exempt(w, hooks))
	}
	return nil
}

// leadsBack reports whether a hook is served by this backend, or by one whose own
// pods wait, through any number of others, on this one.
func (q *input) leadsBack(hook *snapshot.Hook) bool {
	own := q.HooksServedBy(q.Workloads)
	for range len(q.Snapshot.Hooks) {
		if hook == nil || hook.Service == nil || slices.Contains(own, hook) {
			break
		}
		next := q.At(*hook.Service)
		if next.Service == nil {
			return false
		}
		hook = nil
		for _, w := range next.Namespace.Behind(next.Service) {
			if refuser := q.Refuser(w); refuser != nil {
				hook = refuser
			}
		}
	}
	return slices.Contains(own, hook)
}

// deadlock warns of a hook that works until the day when all its pods are lost.
func (q manifestCheck) deadlock() *Finding {
	for _, w := range q.Workloads {
		hooks := lists.Filter(q.Hooks, func(h *snapshot.Hook) bool {
			return h.Admission != nil && len(h.Admission.MatchConditions) == 0 && q.Covers(h, backend.PodWrite, w)
		})
		if len(hooks) > 0 {
			return found("%s can get no pod while it has none, because its own hook must admit it first.", w).
				because("%s fails closed on pods of namespace %s", hooks[0].Name, w.Namespace).
				breaking(hooks).warningIf(true).
				repairedBy(remedy.ByHand("leave namespace %s out of the namespaceSelector of %s", w.Namespace, briefly(hooks)))
		}
	}
	return nil
}
