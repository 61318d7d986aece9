package cause

import (
	"fmt"
	"slices"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/prose"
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
}

func checkDeadlock(in *input) *Finding {
	if in.Working {
		return nil
	}
	for _, w := range in.Workloads {
		if w.Replicas == 0 {
			continue
		}
		hooks, pods := in.Blockers(w), backend.PodsOf(in.Namespace, w)
		// The hook of a release that is yet to be installed may work until all its pods are lost.
		if in.Snapshot.InFiles && len(hooks) > 0 {
			f := found("The webhook of %s blocks the creation of its own pods whenever none is running.", w).
				because("%s fails closed on what a new pod needs in namespace %s", hooks[0].Name, w.Namespace).breaking(hooks).given(backend.Likely).
				orEdit("leave namespace %s out of the namespaceSelector of %s", w.Namespace, prose.Registrations(hooks))
			f.risk = true
			return f
		}
		f := found("%s cannot get a pod, because its own hook must admit it first.", w)
		if pod, event := in.Event(symptom.RootCAMissing); pod != nil && !backend.Running(pod) && in.NoEndpoints() && in.MayBlock(backend.RootCAWrite, w) {
			f.Summary = fmt.Sprintf("%s cannot start, because its own hook must first admit the ConfigMap %s that it mounts.", w, snapshot.RootCA)
			return f.because("pod %s: %s", pod.Name, event.Text).repairedBy(in.remedy.Exempt(w, hooks))
		}
		switch refuser := in.RefusingHook(w); {
		case backend.LacksAccount(w) && in.MayBlock(backend.AccountWrite, w):
			f.Summary = fmt.Sprintf("%s cannot get a pod, because its own hook must first admit its ServiceAccount.", w)
			f.because("%s: %s", w, w.Blocked.Text)
		case refuser != nil && in.leadsBack(refuser):
			f.because("%s: %s", w, w.Blocked.Text)
			if !slices.Contains(hooks, refuser) {
				hooks = append(hooks, refuser)
			}
		case len(pods) == 0 && w.Blocked == nil && len(hooks) > 0 && (in.MayBlock(backend.PodWrite, w) || in.MayBlock(backend.ReplicaSetWrite, w) && w.Kind == "Deployment" && len(w.Revisions) == 0):
			f.because("it has no pod, and %s fails closed on what makes one in namespace %s", hooks[0].Name, w.Namespace)
		default:
			continue
		}
		return f.repairedBy(in.remedy.Exempt(w, hooks))
	}
	return nil
}

// leadsBack reports whether a hook is served by this backend, or by one whose own
// pods wait, through any number of others, on this one.
func (in *input) leadsBack(hook *snapshot.Hook) bool {
	own := in.HooksServedBy(in.Workloads)
	for range len(in.Snapshot.Hooks) {
		if hook == nil || hook.Service == nil || slices.Contains(own, hook) {
			break
		}
		next := in.At(*hook.Service)
		if next.Service == nil {
			return false
		}
		hook = nil
		for _, w := range backend.WorkloadsBehind(next.Namespace, next.Service) {
			if refuser := in.RefusingHook(w); refuser != nil {
				hook = refuser
			}
		}
	}
	return slices.Contains(own, hook)
}
