package guard

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
)

func (r *review) installInProgress(plan.Change) *objection {
	if release := r.Installing(); release != "" {
		namespace, name, _ := strings.Cut(release, "/")
		return because("Helm release %s is %s", release, r.Snapshot.Installs[release]).
			instead("let Helm finish, then diagnose again; if Helm was interrupted, roll back or uninstall the release: helm history %s -n %s", name, namespace)
	}
	if job := r.Job(); job != nil && job.Replicas > 0 {
		return because("%s, which makes Secret %s, is still running", job, r.Secret.Name).
			instead("let %s finish, or see why it does not: kubectl describe job %s -n %s", job, job.Name, job.Namespace)
	}
	return nil
}

// owned leaves an object to its owner, who would put back what we wrote or, worse,
// act on it. The serving Secret has a rule of its own, since its owner can be asked.
func (r *review) owned(change plan.Change) *objection {
	owner := r.ownerOf(change)
	if owner == nil || r.requested() {
		return nil
	}
	return because("%s belongs to %s", change.Object, owner).
		instead("change %s, or see to its operator, so as to %s", owner, r.plan.Summary)
}

func (r *review) ownerOf(change plan.Change) *snapshot.Owner {
	// An eviction, or an annotation that wakes a controller, leaves the spec the owner's.
	if w := r.workloadOf(change); w != nil && edits(change, "spec") {
		return w.Owner
	}
	if service := r.serviceOf(change); service != nil {
		return service.Owner
	}
	if certificate := lists.LookUp(r.Namespace.Certificates, change.Object.Name); certificate != nil && change.Object.Kind == "Certificate" {
		return certificate.Owner
	}
	if hooks := r.hooksOf(change); len(hooks) > 0 {
		return hooks[0].Owner
	}
	return nil
}

// parked leaves a workload as somebody has chosen to hold it.
func (r *review) parked(change plan.Change) *objection {
	w := r.workloadOf(change)
	if w == nil || !edits(change, "spec") {
		return nil
	}
	scale := fmt.Sprintf("if it should run: kubectl scale %s %s -n %s --replicas=1", strings.ToLower(w.Kind), w.Name, w.Namespace)
	switch {
	case w.Rollout == snapshot.Paused:
		return because("the rollout of %s is paused", w).
			instead("once its template may go live, resume it and run fix again: kubectl rollout resume deployment %s -n %s", w.Name, w.Namespace)
	case !edits(change, "replicas"):
	case w.Autoscaler != "":
		return because("HorizontalPodAutoscaler %s sets the replicas of %s", w.Autoscaler, w).
			instead("ask whoever stopped it, since an autoscaler leaves a workload at zero; %s", scale)
	case w.Parked != "":
		return because("%s is parked, by its annotation %s", w, w.Parked).instead("have whatever set %s wake it; %s", w.Parked, scale)
	case !slices.ContainsFunc(r.broken, func(h *snapshot.Hook) bool { return !backend.FailsOpen(h) }):
		return because("its hooks fail open and block nothing, so waking %s would only start to enforce them", w).instead("%s", scale)
	}
	return nil
}
