package guard

import (
	"slices"

	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/prose"
)

// restarted lists the pods that a change replaces.
func (r *review) restarted(change plan.Change) []*snapshot.Pod {
	if pod := r.evicted(change); pod != nil {
		return []*snapshot.Pod{pod}
	}
	if w := r.workloadOf(change); w != nil && edits(change, "template") && w.Rollout != snapshot.OnDelete {
		return backend.PodsOf(r.Namespace, w)
	}
	return nil
}

// foreignPods touches only the backend's own workloads and, where a restart is the
// whole repair, only their bad pods.
func (r *review) foreignPods(change plan.Change) *objection {
	w, pod := r.workloadOf(change), r.evicted(change)
	switch {
	case pod != nil && (w == nil || change.Action != plan.Evict):
		return because("nothing is known to replace pod %s", pod.Name).instead("restart pod %s", pod.Name)
	case w != nil && !slices.Contains(r.OwnWorkloads(), w):
		return because("%s is not shown to serve the hook", w).instead("if it does, %s", r.plan.Summary)
	}
	onlyRestarts := !slices.ContainsFunc(r.plan.Changes, func(c plan.Change) bool { return r.secretWrite(c) != nil || edits(c, "containers") || r.swapsSecret(c) })
	for _, pod := range r.restarted(change) {
		if onlyRestarts && slices.Contains(r.GoodPods(), pod) {
			return because("pod %s serves well", pod.Name).instead("restart the other pods of %s", w)
		}
	}
	return nil
}

// stagedTemplate replaces no pod with one of a template that is being held back, and
// edits no template that will not reach every pod.
func (r *review) stagedTemplate(change plan.Change) *objection {
	w := r.workloadOf(change)
	switch {
	case w == nil:
	case w.Rollout == snapshot.OnDelete && w.Staged && (r.evicted(change) != nil || edits(change, "template")):
		return because("%s has a template staged, which a new pod would get", w).
			instead("once that template may go live, delete the pods of %s one at a time, and run fix again", w)
	case w.Rollout == snapshot.Partitioned && edits(change, "template"):
		return because("the partition of %s would keep a new template from some of its pods", w).
			instead("once its rollout may go on, set the partition of %s to 0, and run fix again", w)
	}
	return nil
}

// stuckRollout starts no restart behind a new pod that is refused, or cannot start.
func (r *review) stuckRollout(change plan.Change) *objection {
	w := r.workloadOf(change)
	if w != nil && w.Blocked != nil && r.RefusingHook(w) == nil && r.stops(change) != "" {
		return because("%s can create no pod: %s", w, w.Blocked.Text).instead("let it create pods, and run fix again")
	}
	if w == nil || !edits(change, "template") || edits(change, "containers") || r.makesRoom(change) {
		return nil
	}
	if pod, why := r.StuckSuccessor(w); pod != nil {
		return because("the rollout of %s is stuck: its new pod %s %s", w, pod.Name, why).
			instead("get that pod running, or undo the rollout, and diagnose again: kubectl describe pod %s -n %s", pod.Name, pod.Namespace)
	}
	return nil
}

// unpreparedHook has no pod load a certificate that a hook which works would reject.
func (r *review) unpreparedHook(change plan.Change) *objection {
	if len(r.restarted(change)) == 0 || slices.ContainsFunc(r.plan.Changes, r.replacesIssuer) {
		return nil
	}
	for _, hook := range r.BrokenByRestart() {
		prepares := func(c plan.Change) bool { return edits(c, "caBundle") && slices.Contains(r.hooksOf(c), hook) }
		if !slices.Contains(r.broken, hook) && (!slices.ContainsFunc(r.plan.Changes, prepares) || r.Secret.Chain[0].VerifyHostname(backend.HostOf(hook)) != nil) {
			return because("hook %s works, and would not accept the certificate in Secret %s", hook.Name, r.Secret.Name).
				instead("make that certificate valid for %s, put its CA in the caBundle of %s, and run fix again", backend.HostOf(hook), hook.Object)
		}
	}
	return nil
}

// lastingEviction evicts no pod that a hook works with for the sake of a new
// certificate. Taking that back would leave the successor serving it, untrusted.
func (r *review) lastingEviction(change plan.Change) *objection {
	if !slices.Contains(r.Endpoints, r.evicted(change)) || !slices.ContainsFunc(r.plan.Changes, r.replacesIssuer) {
		return nil
	}
	if working := lists.Filter(r.HooksVerifying(r.Mounters()), r.Accepted); len(working) > 0 && len(r.GoodPods()) == 0 {
		return because("hook %s works, and no rollout of %s could take a new certificate back", prose.HookNames(working), r.workloadOf(change)).
			instead("%s, one pod at a time", r.plan.Summary)
	}
	return nil
}

// overBudget stops no more ready pods at once than their disruption budget allows. A
// rollout does not ask the budget itself.
func (r *review) overBudget(change plan.Change) *objection {
	if budget := r.ExceededBudget(r.restarted(change), r.stoppedAtOnce(change)); budget != nil {
		return because("PodDisruptionBudget %s lets %d of its pods go now, and the restart stops %d at once", budget.Name, budget.Allowed, r.stoppedAtOnce(change)).
			instead("relax PodDisruptionBudget %s, or have %s run another replica, and run fix again", budget.Name, r.workloadOf(change))
	}
	return nil
}

// stoppedAtOnce is how many pods a change stops before their successors are ready.
func (r *review) stoppedAtOnce(change plan.Change) int32 {
	w := r.workloadOf(change)
	if w == nil || change.Action == plan.Evict || r.makesRoom(change) {
		return 1
	}
	return w.MaxUnavailable
}

// stops names a ready pod that a change stops before its successor is ready, or is "".
func (r *review) stops(change plan.Change) string {
	if ready := lists.Filter(r.restarted(change), func(p *snapshot.Pod) bool { return p.Ready }); len(ready) > 0 && r.stoppedAtOnce(change) > 0 {
		return ready[0].Name
	}
	return ""
}

func (r *review) makesRoom(change plan.Change) bool {
	return slices.ContainsFunc(r.plan.Changes, func(c plan.Change) bool { return c.Object == change.Object && edits(c, "maxUnavailable") })
}
