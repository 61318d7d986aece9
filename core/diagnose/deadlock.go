package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tenterhook/tenterhook/core/internal/prose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
)

var selfDeadlock = &Cause{
	ID: SelfDeadlock, Family: Backend,
	Title:       "The hook blocks its own backend",
	Explanation: "A fail-closed hook covers its own pods, or the kube-root-ca.crt ConfigMap that they mount. Once no pod is left to admit them, none can start.",
	Tell:        "kubectl describe on the ReplicaSet shows FailedCreate with the hook's own name, or the pod waits for kube-root-ca.crt.",
	Repair:      "Adds a match condition that exempts only the backend's own objects, by namespace, name and the controller that creates them, then wakes that controller. The condition is removed once the pods are up, unless --allow exempt-own-pods keeps it.",
	Symptoms:    Weights{symptom.NoEndpoints: 5, symptom.ConnectionRefused: 4, symptom.RootCAMissing: 9},
	Clues:       []symptom.Clue{symptom.OwnPods},
	check:       checkDeadlock,
}

func checkDeadlock(q *inquiry) *Finding {
	if q.Working {
		return nil
	}
	for _, w := range q.Workloads {
		if w.Replicas == 0 {
			continue
		}
		hooks, pods := q.blockers(w), q.Namespace.PodsOf(w)
		f := found("%s cannot get a pod, because its own hook must admit it first.", w)
		var c changes
		if pod, notice := q.Notice(symptom.RootCAMissing); pod != nil && !pod.Running() && q.NoEndpoints() && q.mayBlock(rootCAWrite, w) {
			f.Summary = fmt.Sprintf("%s cannot start, because its own hook must first admit the ConfigMap %s that it mounts.", w, snapshot.RootCA)
			q.exempt(&c, w, hooks)
			c.patch(namespaceOf(w), q.stamp(nil))
			return f.because("pod %s: %s", pod.Name, notice.Text).repairedBy(exemptionPlan(c, w, q.Hooks))
		}
		switch refuser := q.refuser(w); {
		case lacksAccount(w) && q.mayBlock(accountWrite, w):
			f.Summary = fmt.Sprintf("%s cannot get a pod, because its own hook must first admit its ServiceAccount.", w)
			q.exempt(&c, w, hooks)
			c.patch(namespaceOf(w), q.stamp(nil))
			f.because("%s: %s", w, w.Blocked.Text)
		case refuser != nil && q.leadsBack(refuser):
			f.because("%s: %s", w, w.Blocked.Text)
			if !slices.Contains(hooks, refuser) {
				hooks = append(hooks, refuser)
			}
		case len(pods) == 0 && w.Blocked == nil && len(hooks) > 0 && (q.mayBlock(podWrite, w) || q.mayBlock(replicaSetWrite, w) && w.Kind == "Deployment" && len(w.Revisions) == 0):
			f.because("it has no pod, and %s fails closed on what makes one in namespace %s", hooks[0].Name, w.Namespace)
		default:
			continue
		}
		q.exempt(&c, w, hooks)
		q.wake(&c, w)
		return f.repairedBy(exemptionPlan(c, w, hooks))
	}
	return nil
}

func lacksAccount(w *snapshot.Workload) bool {
	return w.Blocked != nil && strings.Contains(w.Blocked.Text, `serviceaccount "default" not found`)
}

func namespaceOf(w *snapshot.Workload) plan.Object {
	return plan.Object{APIVersion: "v1", Kind: "Namespace", Name: w.Namespace}
}

func exemptionPlan(c changes, w *snapshot.Workload, hooks []*snapshot.Hook) plan.Plan {
	where := lasting(hooks[0].Meta)
	if where == "" {
		where = "the manifest of " + prose.Registrations(hooks)
	}
	return plan.Plan{
		Summary: "exempt the objects of " + w.String() + " from its hook, and have them created again",
		Changes: c, Lasting: where + ": leave namespace " + w.Namespace + " out of the namespaceSelector; until then, --allow exempt-own-pods keeps the exemption",
	}
}

// wake ends the back-off of the controller that creates a workload's pods, which
// can last a quarter of an hour.
func (q *inquiry) wake(c *changes, w *snapshot.Workload) {
	object := workloadObject(w)
	if w.Kind == "Deployment" && len(w.Revisions) > 0 {
		object = plan.Object{APIVersion: "apps/v1", Kind: "ReplicaSet", Namespace: w.Namespace, Name: w.Revisions[0].Name}
	}
	c.patch(object, q.stamp(nil))
}

// refuser is the hook whose failure stops a workload getting pods, or nil.
func (q *inquiry) refuser(w *snapshot.Workload) *snapshot.Hook {
	if w.Blocked == nil || w.Blocked.Hook == "" || w.Blocked.Symptom == symptom.Denied {
		return nil
	}
	// Names are unique only within a configuration, so the backend's own come first.
	for _, hook := range slices.Concat(q.Hooks, q.Snapshot.Hooks) {
		if hook.Admission != nil && hook.Name == w.Blocked.Hook {
			return hook
		}
	}
	return nil
}

// leadsBack reports whether a hook is served by this backend, or by one whose own
// pods wait, through any number of others, on this one.
func (q *inquiry) leadsBack(hook *snapshot.Hook) bool {
	own := q.HooksServedBy(q.Workloads)
	for range len(q.Snapshot.Hooks) {
		if hook == nil || hook.Service == nil || slices.Contains(own, hook) {
			break
		}
		next := q.Snapshot.BackendAt(*hook.Service)
		if next.Service == nil {
			return false
		}
		hook = nil
		for _, w := range next.Namespace.Behind(next.Service) {
			if refuser := q.refuser(w); refuser != nil {
				hook = refuser
			}
		}
	}
	return slices.Contains(own, hook)
}
