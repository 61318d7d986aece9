package remedy

import (
	"slices"
	"strings"

	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/prose"
)

// Withdraw plans the last resort: to stop the API server calling the hooks.
func (r Planner) Withdraw(instead string) plan.Plan {
	p := plan.Plan{Next: instead, Lasting: Lasting(r.Hooks[0].Meta)}
	var c changes
	var removed, unconverted []*snapshot.Hook
	for _, hook := range r.Hooks {
		object := hookObject(hook)
		switch {
		case hook.CRD != nil && !schemasAgree(hook.CRD):
			p.Next += "; conversion of " + hook.Object + " cannot be turned off, because its versions have different schemas"
		case hook.CRD != nil:
			conversion := plan.Field("spec", "conversion")
			c.patch(object, replace(conversion.Field("strategy"), "Webhook", "None"), plan.Edit{Path: conversion.Field("webhook"), Unread: true})
			p.Save, unconverted = append(p.Save, hook.Object), append(unconverted, hook)
		case !backend.WholeRegistration(r.Hooks, hook):
			c.patch(object, plan.Edit{Path: plan.Field("webhooks").Named(hook.Name), Unread: true})
			removed = append(removed, hook)
		default:
			c.write(plan.Delete, object)
			removed = append(removed, hook)
		}
	}
	var parts []string
	if len(removed) > 0 {
		parts = append(parts, "remove the registration of "+prose.HookNames(removed))
	}
	if len(unconverted) > 0 {
		parts = append(parts, "save the objects of "+prose.Registrations(unconverted)+" and turn conversion off")
	}
	p.Summary, p.Changes = strings.Join(parts, ", and "), c
	return p
}

// schemasAgree reports whether relabelling an object is all that conversion takes.
func schemasAgree(crd *snapshot.CRD) bool {
	return !slices.ContainsFunc(crd.Versions, func(v snapshot.CRDVersion) bool { return v.Schema != crd.Versions[0].Schema })
}
