// Package guard is the gate that every plan passes before anyone sees it. It judges
// the writes themselves against the facts about the backend, and never asks which
// cause or remedy they came from, so a new repair cannot forget it.
package guard

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/prose"
)

// review is the judging of one plan.
type review struct {
	*backend.Facts
	plan    plan.Plan
	answers plan.Answers
	// broken are the hooks that the plan is to repair, and warning says that they work.
	broken  []*snapshot.Hook
	warning bool
}

// objection is why a plan must not be applied, and what a person does instead.
type objection struct{ reason, step string }

func because(format string, args ...any) *objection {
	return &objection{reason: fmt.Sprintf(format, args...)}
}

func (o *objection) instead(format string, args ...any) *objection {
	o.step = fmt.Sprintf(format, args...)
	return o
}

// rules are each shown every write of a plan. The first to object gives the step.
var rules = []func(*review, plan.Change) *objection{
	(*review).installInProgress, (*review).unusable, (*review).weakensHook,
	(*review).owned, (*review).parked, (*review).workingHook,
	(*review).provided, (*review).unproven, (*review).sharedSecret, (*review).lostKeys, (*review).distrustingClients,
	(*review).takesAppliedFields, (*review).chartKeepsCA,
	(*review).sharedPort, (*review).closedPort, (*review).publishedPort, (*review).narrowedService, (*review).exposedPods,
	(*review).foreignPods, (*review).stagedTemplate, (*review).stuckRollout, (*review).unpreparedHook, (*review).lastingEviction, (*review).overBudget,
	(*review).neighboursUnknown,
}

// Pass returns the first of a plan and its narrower ways that harms nothing, with the
// consent that it needs and its effects. If there is none, it returns a step for a
// person. The reasons say why the other ways were not taken.
func Pass(facts *backend.Facts, p plan.Plan, broken []*snapshot.Hook, warning bool, answers plan.Answers) (_ plan.Plan, reasons []string) {
	byHand := plan.Plan{Lasting: p.Lasting}
	for way := &p; way != nil; way = way.Else {
		r := &review{Facts: facts, plan: *way, answers: answers, broken: broken, warning: warning}
		o := r.object()
		if o == nil {
			r.plan.Else = nil
			r.plan.Needs = slices.Concat(r.plan.Needs, r.needs())
			r.plan.Effects, r.plan.Watch = r.effects(), r.watched()
			for i, change := range r.plan.Changes {
				r.plan.Changes[i].Stops = r.stops(change)
			}
			return r.plan, reasons
		}
		reasons, byHand.Next = append(reasons, o.reason), cmp.Or(byHand.Next, o.step)
	}
	return byHand, reasons
}

func (r *review) object() *objection {
	for _, rule := range rules {
		for _, change := range r.plan.Changes {
			if o := rule(r, change); o != nil {
				return o
			}
		}
	}
	return nil
}

// edits reports whether a change has an edit whose path goes through a key.
func edits(change plan.Change, key string) bool { return editOf(change, key) != nil }

func editOf(change plan.Change, key string) *plan.Edit {
	if i := slices.IndexFunc(change.Edits, func(e plan.Edit) bool { return e.Path.Has(key) }); i >= 0 {
		return &change.Edits[i]
	}
	return nil
}

// hooksOf lists the hooks that a change writes, or whose registration it does.
func (r *review) hooksOf(change plan.Change) []*snapshot.Hook {
	return lists.Filter(r.HooksIn(change.Object.Kind, change.Object.Name), func(h *snapshot.Hook) bool {
		return len(change.Edits) == 0 ||
			slices.ContainsFunc(change.Edits, func(e plan.Edit) bool { return !e.Path.Has("webhooks") || e.Path[1].Name == h.Name })
	})
}

// workloadOf is the workload that a change patches, or whose pod it evicts, or nil.
func (r *review) workloadOf(change plan.Change) *snapshot.Workload {
	if pod := r.evicted(change); pod != nil {
		return backend.WorkloadOf(r.Namespace, pod)
	}
	return lists.LookUp(r.Namespace.Workloads, change.Object.Kind+"/"+change.Object.Name)
}

func (r *review) evicted(change plan.Change) *snapshot.Pod {
	if change.Object.Kind != "Pod" {
		return nil
	}
	return lists.LookUp(r.Namespace.Pods, change.Object.Name)
}

func (r *review) serviceOf(change plan.Change) *snapshot.Service {
	if change.Object.Kind != "Service" {
		return nil
	}
	return r.Namespace.Service(change.Object.Name)
}

func (r *review) unusable(change plan.Change) *objection {
	if why := r.answers.Unusable[change.Object.String()]; why != "" {
		return because("%s", why).instead("put that right and run fix again, or by hand %s", r.plan.Summary)
	}
	return nil
}

// neighboursUnknown holds back what may touch a neighbour that could not be seen. A
// change to the broken hooks' own registration touches none.
func (r *review) neighboursUnknown(change plan.Change) *objection {
	unread := r.Namespace.Unread
	if !r.Namespace.Explored {
		unread = append([]string{"workloads"}, unread...)
	}
	if len(unread) == 0 || len(r.hooksOf(change)) > 0 {
		return nil
	}
	return because("who else depends on %s is unknown: %s could not be listed", change.Object, prose.List(unread)).
		instead("get the right to list %s, which the role tenterhook-read has, and run fix again", prose.List(unread))
}
